/* Writes scores[MODEL_N_CLASSES]: log-probabilities, up to a constant. */
static inline void model_scores(const model_value *row, double *scores) {
    for (int32_t label = 0; label < MODEL_N_CLASSES; label++) scores[label] = 0;
{% if program.units %}
    {
        int32_t cells[MODEL_N_SLOTS];
        model_cells(row, cells);
{% for name in names %}
        model_{{ name }}_score(cells, scores);
{% endfor %}
{% if program.is_present is not none %}
        double mean = 0;
        for (int32_t label = 0; label < MODEL_N_CLASSES; label++) mean += model_is_present(label) ? scores[label] : 0;
        mean /= {{ program.is_present.sum() }};
        for (int32_t label = 0; label < MODEL_N_CLASSES; label++) scores[label] -= mean;
{% endif %}
    }
{% endif %}
{% if program.terms %}
    {
        int64_t sums[MODEL_N_CLASSES];
        MODEL_CLEAR(sums);
        model_add_terms(row, sums);
        for (int32_t label = 0; label < MODEL_N_CLASSES; label++) scores[label] += (double)sums[label] * MODEL_TERM_STEP;
    }
{% endif %}
    for (int32_t label = 0; label < MODEL_N_CLASSES; label++) scores[label] += model_offset(label);
}

/* The class with the highest score; of equals, the first. */
static inline int32_t model_highest(const double *scores) {
    int32_t best = 0;
    for (int32_t label = 1; label < MODEL_N_CLASSES; label++) best = scores[label] > scores[best] ? label : best;
    return best;
}

static inline int32_t model_predict(const model_value *row) {
    double scores[MODEL_N_CLASSES];
    model_scores(row, scores);
{% if program.cut %}
    return scores[1] - scores[0] > {{ program.cut | double }}; /* the calibrated threshold */
{% else %}
    return model_highest(scores);
{% endif %}
}

/* Of a number that is at most 0: a power of two, and Taylor's series for the rest. */
static inline double model_exp(double value) {
    if (value < -700) return 0;
    const int32_t power = (int32_t)(value * 1.4426950408889634 - 0.5);
    const double rest = value - power * 0.6931471805599453;
    double series = 1;
    for (int32_t order = 12; order; order--) series = 1 + series * rest / order;
    model_double_bits scale;
    scale.bits = (uint64_t)(1023 + power) << 52;
    return series * scale.value;
}

static inline void model_probabilities(const model_value *row, double *probabilities) {
    model_scores(row, probabilities);
    const double top = probabilities[model_highest(probabilities)];
    double total = 0;
    for (int32_t label = 0; label < MODEL_N_CLASSES; label++) total += probabilities[label] = model_exp(probabilities[label] - top);
    for (int32_t label = 0; label < MODEL_N_CLASSES; label++) probabilities[label] /= total;
}

/* In UTF-8, with control characters spelled out. It is empty if there is no such class. */
static inline const char *model_class_name(int32_t label) {
    static const unsigned char text[] = {
{% for line in text | batch(24) %}
{{ line | join(",") }},
{% endfor %}
    };
    return label < 0 || label >= MODEL_N_CLASSES ? "" : (const char *)text + model_name_start(label);
}
