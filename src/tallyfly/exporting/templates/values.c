static inline int32_t model_value_term(const model_value *row, int32_t feature) {
    const double level = (model_feature(row, feature) - model_value_centre(feature)) * model_value_gain(feature);
    const double kept = model_rounded(model_clipped(level, {{ largest }}));
    const double shift = 6755399441055744.0; /* 1.5 x 2^52, beside which a fraction rounds to even */
    return model_is_missing(kept) ? 0 : (int32_t)(model_rounded(kept + shift) - shift);
}

static inline void model_add_terms(const model_value *row, int64_t *sums) {
{% if encoder.length %}
    int64_t square = 0;
    for (int32_t term = 0; term < {{ encoder.n_terms }}; term++) {
        const int32_t amount = model_value_term(row, term);
        square += amount * amount;
    }
    if (!square) return;
    double root = (double)square;
    for (double next = (root + 1) / 2; next < root; next = (root + (double)square / root) / 2) root = next;
    const double gain = {{ encoder.length }} / root * (1 - 1e-12);
    for (int32_t term = 0; term < {{ encoder.n_terms }}; term++)
        model_add_term(term, (int32_t)model_clipped(model_value_term(row, term) * gain, {{ largest }}), sums);
{% else %}
    for (int32_t term = 0; term < {{ encoder.n_terms }}; term++) model_add_term(term, model_value_term(row, term), sums);
{% endif %}
}
