/* From 0 (familiar) to 1 (never seen). */
static inline double model_novelty(const model_value *row) {
    int32_t cells[MODEL_N_SLOTS];
    double total = 0;
    model_cells(row, cells);
    for (int32_t slot = 0; slot < MODEL_N_SLOTS; slot++) total += model_weight(model_cell_code(cells[slot]));
    return total / MODEL_N_SLOTS;
}

/* Minus the novelty. A row with a count in every cell may have been learned, so it is scored with one count less. */
static inline double model_score(const model_value *row) {
    int32_t cells[MODEL_N_SLOTS];
    int32_t may_be_learned = 1;
    double total = 0;
    model_cells(row, cells);
    for (int32_t slot = 0; slot < MODEL_N_SLOTS; slot++) may_be_learned &= model_is_counted(model_cell_code(cells[slot]));
    for (int32_t slot = 0; slot < MODEL_N_SLOTS; slot++) {
        const int32_t code = model_cell_code(cells[slot]);
        total += may_be_learned ? model_weight_to_others(code) : model_weight(code);
    }
    return -model_rounded(total / MODEL_N_SLOTS);
}
{% if threshold is not none %}

#define MODEL_THRESHOLD ({{ threshold | double }})

static inline int model_is_outlier(const model_value *row) {
    return model_score(row) < MODEL_THRESHOLD;
}
{% endif %}
