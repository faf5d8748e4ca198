#define MODEL_N_ADDRESSES {{ n_addresses }} /* address 0 is not counted */
typedef {{ count_type }} model_count;

/* Along each axis, a tuple's places are cut into two patches for each region. */
static inline int32_t model_patch_start(int32_t patch, int32_t axis) {
    const int32_t n_regions = model_sliding_regions(axis);
    return (patch * model_sliding_places(axis) + n_regions) / (2 * n_regions);
}

static inline int32_t model_sliding_bit(const float *place, int32_t wire) {
    const int32_t first = model_sliding_feature(2 * wire);
    const int32_t second = model_sliding_feature(2 * wire + 1);
    const float value = first == second ? place[first] : place[first] - place[second];
    return value > model_sliding_threshold(wire);
}

/* A region weighs its own two patches by 3, and the patch on either side by 1. */
static inline void model_pool(const model_count *seen, int32_t number, int32_t down, int32_t across, model_count *counts) {
    const int32_t tall = model_sliding_regions(2 * number);
    const int32_t wide = model_sliding_regions(2 * number + 1);
    for (int32_t y = down ? (down - 1) / 2 : 0; y < tall && y < (down + 3) / 2; y++) {
        for (int32_t x = across ? (across - 1) / 2 : 0; x < wide && x < (across + 3) / 2; x++) {
            const int32_t weight = (down / 2 == y ? 3 : 1) * (across / 2 == x ? 3 : 1);
            model_count *region = counts + (y * wide + x) * MODEL_N_ADDRESSES;
            for (int32_t at = 0; at <= MODEL_N_ADDRESSES; at++) region[at] = (model_count)(region[at] + weight * seen[at + 1]);
        }
    }
}

static inline void model_slide(const float *values, int32_t number, model_count *counts) {
    for (int32_t down = 0; down < 2 * model_sliding_regions(2 * number); down++) {
        const int32_t top = model_patch_start(down, 2 * number);
        const int32_t bottom = model_patch_start(down + 1, 2 * number);
        int32_t left = 0;
        for (int32_t across = 0; across < 2 * model_sliding_regions(2 * number + 1); across++) {
            const int32_t right = model_patch_start(across + 1, 2 * number + 1);
            model_count seen[MODEL_N_ADDRESSES + 2]; /* one to spare, so that 16 are pooled at a time */
            MODEL_CLEAR(seen);
            for (int32_t y = top; y < bottom; y++) {
                for (int32_t x = left; x < right; x++) {
                    const float *place = values + y * {{ grid.strides[0] }} + x * {{ grid.strides[1] }};
                    int32_t address = 0;
{% for bit in range(tuple_size) | reverse %}
                    address = 2 * address + model_sliding_bit(place, {{ tuple_size }} * number + {{ bit }});
{% endfor %}
                    seen[address]++;
                }
            }
            model_pool(seen, number, down, across, counts);
            left = right;
        }
    }
}

/* Rounded down, and at most {{ largest }}. The table's is at most 1 too small. */
static inline int32_t model_root(int64_t wide) {
    const int32_t square = wide < {{ largest ** 2 }} ? (int32_t)wide : {{ largest ** 2 }};
    const int32_t root = model_root_near(square < 256 ? square : 256 + square / 32);
    return root + ((root + 1) * (root + 1) <= square);
}

/* A row's counts are scaled to a fixed sum, and a term is the root of one. */
static inline void model_add_terms(const model_value *row, int64_t *sums) {
    float values[{{ encoder.n_features }}];
    model_count counts[{{ encoder.n_terms }} + 1];
    MODEL_CLEAR(counts);
    for (int32_t feature = 0; feature < {{ encoder.n_features }}; feature++) {
        const int32_t channel = feature / {{ grid.strides[2] }} % {{ grid.n_channels }};
        values[feature] = (float)((model_feature(row, feature) - model_channel_centre(channel)) * model_channel_gain(channel));
    }
    int32_t first = 0;
    for (int32_t number = 0; number < {{ encoder.tuples | length }}; number++) {
        model_slide(values, number, counts + first);
        first += model_sliding_regions(2 * number) * model_sliding_regions(2 * number + 1) * MODEL_N_ADDRESSES;
    }
    int64_t total = 0;
    for (int32_t term = 0; term < {{ encoder.n_terms }}; term++) total += counts[term];
    const int64_t factor = ((int64_t){{ encoder.square }} << {{ fraction_bits }}) / (total ? total : 1);
    for (int32_t term = 0; term < {{ encoder.n_terms }}; term++)
        if (counts[term]) model_add_term(term, model_root(counts[term] * factor >> {{ fraction_bits }}), sums);
}
