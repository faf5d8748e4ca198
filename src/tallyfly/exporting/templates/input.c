/* In place of "= {0}", for which compilers call the library. */
#define MODEL_CLEAR(array) for (uint32_t nth = 0; nth < sizeof array / sizeof *array; nth++) array[nth] = 0

typedef union {
    uint64_t bits;
    double value;
} model_double_bits;

static inline double model_missing(void) {
    model_double_bits missing;
    missing.bits = (uint64_t)0x7FF8 << 48;
    return missing.value;
}

static inline int model_is_missing(double value) {
    model_double_bits found;
    found.value = value;
    return (found.bits >> 52 & 0x7FF) == 0x7FF;
}

/* Rounded to a double here, so that no compiler fuses a product with the sum that follows it. */
static inline double model_rounded(double value) {
    volatile double kept = value;
    return kept;
}

static inline double model_clipped(double value, double reach) {
    return value < -reach ? -reach : value > reach ? reach : value;
}

/* A category is one feature for each of its codes: 1 or 0. */
static inline double model_feature(const model_value *row, int32_t feature) {
    const double value = (double)row[model_feature_column(feature)];
    const int32_t n_categories = model_feature_n_categories(feature);
    if (model_is_missing(value)) return model_missing();
    if (!n_categories) return value;
    if (value < 0 || value >= n_categories || value > (int32_t)value) return model_missing();
    return (int32_t)value == model_feature_category(feature);
}
