{% set fan_in = circuit.inputs.shape[1] %}
{% set n_trunk = circuit.ends[0] %}
static inline double model_fly_scaled(const model_value *row, int32_t at) {
    const int32_t feature = model_fly_feature(at);
{% if follows_drift %}
    const double value = model_at_home(model_feature(row, feature), feature);
{% else %}
    const double value = model_feature(row, feature);
{% endif %}
    return model_clipped(model_rounded((value - model_fly_centre(at)) * model_fly_gain(at)), model_fly_reach(at));
}

static inline void model_fly_features(const model_value *row, float *features) {
    double mean = 0;
{% if encoder.center == "rows" %}
    int32_t n_present = 0;
    for (int32_t at = 0; at < {{ encoder.n_features }}; at++) {
        const double value = model_fly_scaled(row, at);
        if (model_is_missing(value)) continue;
        mean += value;
        n_present++;
    }
    if (n_present) mean /= n_present;
{% endif %}
    for (int32_t at = {{ encoder.n_features }}; at < {{ circuit.n_columns }}; at++)
        features[at] = model_fly_constant(at - {{ encoder.n_features }});
    for (int32_t at = 0; at < {{ encoder.n_features }}; at++) {
        const double value = model_fly_scaled(row, at);
        features[at] = model_is_missing(value) ? 0 : (float)model_clipped(value - mean, (double)FLT_MAX);
{% if encoder.alarm %}
        if (value >= model_fly_reach(at) || value <= -model_fly_reach(at))
            for (int32_t alarm = 0; alarm < {{ n_alarms }}; alarm++)
                features[{{ encoder.n_features }} + alarm] = (float){{ encoder.alarm | double }};
{% endif %}
    }
}

/* In float, in the order of the wires. Every cluster's loops are as long, so that no jump is a surprise. */
static inline float model_fly_run_sum(const float *features, int32_t first, int32_t n_wires, int32_t n_added) {
    static const float signs[] = {1, -1};
    float sum = 0;
    for (int32_t wire = 0; wire < n_wires; wire++) sum += features[model_fly_input(first + wire)] * signs[wire >= n_added];
    return sum;
}

/* A cluster's sum and its largest cell, as one number that rises with the sum. Of equal sums, the earlier cell wins. */
static inline uint64_t model_fly_key(const float *features, int32_t cluster) {
    const int32_t first = cluster * {{ fan_in }};
    const int32_t run = cluster / {{ block }} * {{ encoder.branches + 1 }};
    uint32_t cell = (uint32_t)cluster << {{ encoder.branches }};
    union {
        float value;
        uint32_t bits;
    } sum;
    sum.value = model_fly_run_sum(features, first, {{ n_trunk }}, model_fly_n_added(run));
{% if encoder.branches %}
{% set size = encoder.fan_in // encoder.branches %}
    for (int32_t branch = 0; branch < {{ encoder.branches }}; branch++) {
        const int32_t start = first + {{ n_trunk }} + branch * {{ size }};
        const float part = model_fly_run_sum(features, start, {{ size }}, model_fly_n_added(run + 1 + branch));
        sum.value += part > -part ? part : -part;
        cell |= (uint32_t)(part < 0) << branch;
    }
{% endif %}
    if (sum.value < -FLT_MAX) sum.value = -FLT_MAX;
    const uint32_t rising = sum.bits ^ ((0u - (sum.bits >> 31)) | 0x80000000u);
    return (uint64_t)rising << 32 | ~cell;
}

/* In a heap of n with the least on top, puts a key in place of the one at `at`. */
static inline void model_sink(uint64_t *heap, int32_t n, int32_t at, uint64_t key) {
    for (int32_t child = 2 * at + 1; child < n; child = 2 * at + 1) {
        child += child + 1 < n && heap[child + 1] < heap[child];
        if (key <= heap[child]) break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = key;
}

/* Writes cells[MODEL_N_SLOTS], ascending. */
static inline void model_cells(const model_value *row, int32_t *cells) {
    float features[{{ circuit.n_columns }}];
    uint64_t winners[MODEL_N_SLOTS];
    MODEL_CLEAR(winners);
    model_fly_features(row, features);
    for (int32_t cluster = 0; cluster < {{ encoder.n_clusters }}; cluster++) {
        const uint64_t key = model_fly_key(features, cluster);
        if (key > winners[0]) model_sink(winners, MODEL_N_SLOTS, 0, key);
    }
    /* A heapsort, by the cells' numbers alone. */
    for (int32_t at = MODEL_N_SLOTS - 1; at >= 0; at--) model_sink(winners, MODEL_N_SLOTS, at, ~(uint32_t)winners[at]);
    for (int32_t n = MODEL_N_SLOTS - 1; n >= 0; n--) {
        *cells++ = (int32_t)winners[0];
        model_sink(winners, n, 0, winners[n]);
    }
}
