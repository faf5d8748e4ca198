{% set fan_in = circuit.inputs.shape[1] %}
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

/* Run 0 of a cluster's wires is its trunk, and the others are its branches. */
static inline float model_fly_run_sum(const float *features, int32_t cluster, int32_t run) {
    const int32_t start = cluster * {{ fan_in }} + model_fly_run_start(run);
    const int32_t turn = start + model_fly_n_added(cluster / {{ block }} * {{ encoder.branches + 1 }} + run);
    const int32_t stop = cluster * {{ fan_in }} + model_fly_run_start(run + 1);
    float sum = 0;
    for (int32_t wire = start; wire < turn; wire++) sum += features[model_fly_input(wire)];
    for (int32_t wire = turn; wire < stop; wire++) sum -= features[model_fly_input(wire)];
    return sum;
}

/* Of equal sums, the earlier cell wins. */
static inline int model_loses(float sum, int32_t cell, float other_sum, int32_t other_cell) {
    return sum < other_sum || (sum <= other_sum && cell > other_cell);
}

/* The winners so far are a heap of n, with the weakest on top. This puts a cell in place of that one. */
static inline void model_replace_top(float *sums, int32_t *cells, int32_t n, float sum, int32_t cell) {
    int32_t at = 0;
    for (int32_t child = 1; child < n; child = 2 * at + 1) {
        if (child + 1 < n) child += model_loses(sums[child + 1], cells[child + 1], sums[child], cells[child]);
        if (!model_loses(sums[child], cells[child], sum, cell)) break;
        sums[at] = sums[child];
        cells[at] = cells[child];
        at = child;
    }
    sums[at] = sum;
    cells[at] = cell;
}

/* Writes cells[MODEL_N_SLOTS], ascending. Each sum is taken in float, in the order of its wires. */
static inline void model_cells(const model_value *row, int32_t *cells) {
    float features[{{ circuit.n_columns }}];
    float sums[MODEL_N_SLOTS];
    model_fly_features(row, features);
    for (int32_t slot = 0; slot < MODEL_N_SLOTS; slot++) {
        sums[slot] = -FLT_MAX;
        cells[slot] = {{ encoder.n_cells }};
    }
    for (int32_t cluster = 0; cluster < {{ encoder.n_clusters }}; cluster++) {
        int32_t cell = cluster << {{ encoder.branches }};
        float sum = model_fly_run_sum(features, cluster, 0);
{% if encoder.branches %}
        /* The branches' signs pick the cluster's largest cell. */
        for (int32_t branch = 0; branch < {{ encoder.branches }}; branch++) {
            const float part = model_fly_run_sum(features, cluster, branch + 1);
            sum += part > -part ? part : -part;
            cell |= (part < 0) << branch;
        }
{% endif %}
        if (sum < -FLT_MAX) sum = -FLT_MAX;
        if (model_loses(sums[0], cells[0], sum, cell)) model_replace_top(sums, cells, MODEL_N_SLOTS, sum, cell);
    }
    /* A heapsort by number. With the sums alike, the last cell is the weakest. */
    for (int32_t n = 0; n < MODEL_N_SLOTS; n++) {
        const int32_t cell = cells[n];
        int32_t at = n;
        for (; at && cells[(at - 1) / 2] < cell; at = (at - 1) / 2) cells[at] = cells[(at - 1) / 2];
        cells[at] = cell;
        sums[n] = 0;
    }
    for (int32_t n = MODEL_N_SLOTS - 1; n > 0; n--) {
        const int32_t cell = cells[n];
        cells[n] = cells[0];
        model_replace_top(sums, cells, n, 0, cell);
    }
}
