#define MODEL_TERM_STEP {{ step | double }}

static inline void model_add_term(int32_t term, int32_t amount, int64_t *sums) {
    if (!amount) return;
    const int32_t multiple = amount * model_term_multiple(term);
    for (int32_t label = 0; label < MODEL_N_CLASSES; label++)
        sums[label] += (int64_t)multiple * model_term_weight(term * MODEL_N_CLASSES + label);
}
