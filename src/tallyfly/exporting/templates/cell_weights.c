{% set voting = weights.voting %}
/* Where a cell's bits for the classes start. One with no values has the first, none of which is set. */
static inline int32_t model_{{ name }}_start(int32_t cell) {
    if (cell < 0) return 0;
    const uint64_t word = model_{{ name }}_cell_bits(cell >> 6);
    const int32_t n_in_run = model_bits_before(model_{{ name }}_cell_bits(cell >> 7 << 1), word, cell);
    const int32_t place = model_{{ name }}_cells_before(cell >> 7) + n_in_run + 1;
    return (place & -(int32_t)(word >> (cell & 63) & 1)) * MODEL_N_CLASSES;
}

/* Which of 32 classes, from the first given, have a value there. */
static inline uint32_t model_{{ name }}_classes(int32_t start, int32_t first) {
    const int32_t bit = start + first;
    const uint64_t low = model_{{ name }}_class_bits(bit >> 6) >> (bit & 63);
    const uint64_t high = model_{{ name }}_class_bits((bit >> 6) + 1) << 1 << (63 - (bit & 63));
    const uint32_t classes = (uint32_t)(low | high);
    return MODEL_N_CLASSES - first < 32 ? classes & (((uint32_t)1 << MODEL_N_CLASSES % 32) - 1) : classes;
}

/* Adds a cell's values to sums[class]. */
static inline void model_{{ name }}_add(int32_t cell, {{ sum_type }} *sums) {
    const int32_t start = model_{{ name }}_start(cell);
    const uint64_t word = model_{{ name }}_class_bits(start >> 6);
    int32_t entry = model_{{ name }}_entries_before(start >> 7);
    entry += model_bits_before(model_{{ name }}_class_bits(start >> 7 << 1), word, start);
    for (int32_t first = 0; first < MODEL_N_CLASSES; first += 32)
        for (uint32_t classes = model_{{ name }}_classes(start, first); classes; classes &= classes - 1)
            sums[first + model_lowest_bit(classes)] += model_{{ name }}_level(model_{{ name }}_code(entry++));
}
{% if depth > 1 or weights.is_rising %}

/* Writes least[class], of one RAM's cells. */
static inline void model_{{ name }}_least(const int32_t *cells, {{ sum_type }} *least) {
    for (int32_t probe = 0; probe < {{ depth }}; probe++) {
        {{ sum_type }} found[MODEL_N_CLASSES];
        MODEL_CLEAR(found);
        model_{{ name }}_add(cells[probe], found);
        for (int32_t label = 0; label < MODEL_N_CLASSES; label++)
            if (!probe || found[label] < least[label]) least[label] = found[label];
    }
}
{% endif %}

{% if weights.is_rising %}
/* The bleach rises until one class leads or none has two votes. A tie that outlasts the votes keeps its first ones. */
static inline void model_{{ name }}_sum(const int32_t *cells, {{ sum_type }} *sums) {
    for ({{ sum_type }} bleach = 0;;) {
        int32_t votes[MODEL_N_CLASSES];
        MODEL_CLEAR(votes);
        {{ sum_type }} lowest = 0;
        for (int32_t slot = 0; slot < MODEL_N_SLOTS; slot += {{ depth }}) {
            {{ sum_type }} counts[MODEL_N_CLASSES];
            MODEL_CLEAR(counts);
            model_{{ name }}_least(cells + slot, counts);
            for (int32_t label = 0; label < MODEL_N_CLASSES; label++) {
                if (counts[label] <= bleach) continue;
                votes[label]++;
                if (lowest <= 0 || counts[label] < lowest) lowest = counts[label];
            }
        }
        int32_t top = 0;
        int32_t n_top = 0;
        for (int32_t label = 0; label < MODEL_N_CLASSES; label++) top = votes[label] > top ? votes[label] : top;
        for (int32_t label = 0; label < MODEL_N_CLASSES; label++) n_top += votes[label] == top;
        const int is_tied = top > 1 && n_top > 1;
        if (bleach <= 0 || (top && !is_tied))
            for (int32_t label = 0; label < MODEL_N_CLASSES; label++) sums[label] = votes[label];
        if (!is_tied) return;
        bleach = lowest;
    }
}
{% elif depth > 1 %}
static inline void model_{{ name }}_sum(const int32_t *cells, {{ sum_type }} *sums) {
    for (int32_t slot = 0; slot < MODEL_N_SLOTS; slot += {{ depth }}) {
        {{ sum_type }} least[MODEL_N_CLASSES];
        MODEL_CLEAR(least);
        model_{{ name }}_least(cells + slot, least);
        for (int32_t label = 0; label < MODEL_N_CLASSES; label++) sums[label] += least[label];
    }
}
{% elif n_levels == 1 %}
/* All values are alike, so they are only counted: for four classes at a time, in the bytes of a word. */
static inline void model_{{ name }}_sum(const int32_t *cells, {{ sum_type }} *sums) {
    for (int32_t first = 0; first < MODEL_N_CLASSES; first += 32) {
        for (int32_t done = 0; done < MODEL_N_SLOTS; done += 255) {
            uint32_t counts[8];
            MODEL_CLEAR(counts);
            for (int32_t slot = done; slot < done + 255 && slot < MODEL_N_SLOTS; slot++) {
                const uint32_t classes = model_{{ name }}_classes(model_{{ name }}_start(cells[slot]), first);
{% for shift in range(8) %}
                counts[{{ shift }}] += classes >> {{ shift }} & 0x01010101u;
{% endfor %}
            }
            for (int32_t at = 0; at < 32 && first + at < MODEL_N_CLASSES; at++)
                sums[first + at] += (int32_t)(counts[at % 8] >> at / 8 * 8 & 255) * model_{{ name }}_level(0);
        }
    }
}
{% else %}
static inline void model_{{ name }}_sum(const int32_t *cells, {{ sum_type }} *sums) {
    for (int32_t slot = 0; slot < MODEL_N_SLOTS; slot++) model_{{ name }}_add(cells[slot], sums);
}
{% endif %}

static inline void model_{{ name }}_score(const int32_t *cells, double *scores) {
    {{ sum_type }} sums[MODEL_N_CLASSES];
    MODEL_CLEAR(sums);
    model_{{ name }}_sum(cells, sums);
    for (int32_t label = 0; label < MODEL_N_CLASSES; label++) {
        double evidence = sums[label] * model_{{ name }}_scale(label);
{% if voting and voting.readout.kind != "bayes" %}
{% if voting.boosts is not none %}
        const double boosted = evidence * model_{{ name }}_boost(label);
        evidence = {{ voting.n_units }} * boosted / ({{ voting.n_units }} - evidence + boosted);
{% endif %}
        evidence = model_log((evidence + {{ voting.doubt | double }}) / ({{ voting.n_units }} - evidence + {{ voting.doubt | double }}));
{% elif voting and voting.own_votes is not none %}
        const double own = model_{{ name }}_own_votes(label);
        evidence += (evidence < own ? evidence : own) * (model_{{ name }}_boost(label) - 1);
{% endif %}
        scores[label] += {{ weights.factor | double }} * evidence;
    }
}
