static inline int32_t model_count_bits(uint64_t bits) {
    bits -= bits >> 1 & 0x5555555555555555u;
    bits = (bits & 0x3333333333333333u) + (bits >> 2 & 0x3333333333333333u);
    bits = (bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0Fu;
    return (int32_t)(bits * 0x0101010101010101u >> 56);
}

/* How many bits are set before this one, in its run of two words. */
static inline int32_t model_bits_before(uint64_t first_word, uint64_t own_word, int32_t bit) {
    const uint64_t is_second = (uint64_t)0 - (uint64_t)(bit >> 6 & 1);
    return model_count_bits(first_word & is_second) + model_count_bits(own_word & (((uint64_t)1 << (bit & 63)) - 1));
}

/* By a de Bruijn sequence. */
static inline int32_t model_lowest_bit(uint32_t bits) {
    static const uint8_t places[] = {0,  1,  28, 2,  29, 14, 24, 3, 30, 22, 20, 15, 25, 17, 4,  8,
                                     31, 27, 13, 23, 21, 19, 16, 7, 26, 12, 18, 6,  11, 5,  10, 9};
    return places[(uint32_t)((bits & (0u - bits)) * 0x077CB531u) >> 27];
}

/* Of a positive number: its power of two, and then the series of atanh. */
static inline double model_log(double value) {
    model_double_bits part;
    part.value = value * 1.4142135623730951;
    const int32_t power = (int32_t)(part.bits >> 52) - 1023;
    part.bits = (uint64_t)(1023 - power) << 52;
    const double near_one = value * part.value;
    const double ratio = (near_one - 1) / (near_one + 1);
    const double square = ratio * ratio;
    static const double factors[] = {1.0, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11, 1.0 / 13, 1.0 / 15, 1.0 / 17};
    double series = 0;
    for (int32_t at = 8; at >= 0; at--) series = series * square + factors[at];
    return power * 0.6931471805599453 + 2 * ratio * series;
}
