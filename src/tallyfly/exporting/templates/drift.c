/* The stream had drifted when this was exported, so each value is moved back. */
static inline double model_at_home(double value, int32_t feature) {
    const double distance = (value - model_now_centre(feature)) / model_now_spread(feature);
    return model_clipped(model_home_centre(feature) + model_rounded(distance * model_home_spread(feature)), DBL_MAX);
}
