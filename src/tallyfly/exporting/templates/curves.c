/* A number shares its steps between the two knots around it. A column's last term is "missing". */
static inline void model_add_terms(const model_value *row, int64_t *sums) {
    const int32_t steps = {{ encoder.steps }};
    for (int32_t column = 0; column < {{ encoder.columns | length }}; column++) {
        const int32_t feature = model_curve_feature(column);
        const int32_t first = model_curve_term(column);
        const int32_t n_terms = model_curve_term(column + 1) - first - 1;
        const int32_t knot = model_curve_knot(column);
        const double half = model_rounded(model_feature(row, feature) / 2);
        int32_t below = 0;
        int32_t upper = 0;
        if (model_curve_knot(column + 1) == knot) {
            while (below < n_terms && !(model_feature(row, feature + below) > 0.5)) below++;
        } else if (model_is_missing(half)) {
            below = n_terms;
        } else if (n_terms > 1) {
            for (int32_t at = 1; at < n_terms - 1; at++) below += half >= model_half_knot(knot + at);
            const double low = model_half_knot(knot + below);
            const double part = (half - low) / (model_half_knot(knot + below + 1) - low);
            upper = (int32_t)(model_rounded((part < 0 ? 0 : part > 1 ? 1 : part) * steps) + 0.5);
        }
        model_add_term(first + below, steps - upper, sums);
        model_add_term(first + below + 1, upper, sums);
    }
}
