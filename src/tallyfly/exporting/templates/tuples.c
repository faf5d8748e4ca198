#define MODEL_TUPLE_SIZE {{ encoder.tuple_size }}
#define MODEL_N_WORDS {{ circuit.n_words }}

{% if encoder.width %}
{% set buckets = encoder.width // 2 ** circuit.kept %}
/* An address keeps its lowest bits, and a hash gives the rest of its cell. */
static inline int32_t model_cell(const uint32_t *address, int32_t slot) {
    uint32_t hash = model_salt(slot);
    for (int32_t word = 0; word < MODEL_N_WORDS; word++) {
        hash ^= address[word];
        hash = (hash ^ hash >> 16) * {{ multipliers[0] }}u;
        hash = (hash ^ hash >> 13) * {{ multipliers[1] }}u;
        hash ^= hash >> 16;
    }
    const uint32_t bucket = (uint32_t)((uint64_t)hash * {{ buckets }}u >> 32);
    return slot * {{ encoder.width }} + (int32_t)(bucket << {{ circuit.kept }} | (address[0] & {{ 2 ** circuit.kept - 1 }}u));
}
{% else %}
/* Each RAM's addresses are in order. */
static inline int32_t model_cell(const uint32_t *address, int32_t slot) {
    int32_t low = model_first_key(slot);
    int32_t high = model_first_key(slot + 1);
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        int32_t word = MODEL_N_WORDS - 1;
        while (word && model_key(middle * MODEL_N_WORDS + word) == address[word]) word--;
        const uint32_t key = model_key(middle * MODEL_N_WORDS + word);
        if (key == address[word]) return middle;
        if (key < address[word]) low = middle + 1;
        else high = middle;
    }
    return {{ unseen }};
}
{% endif %}

/* Writes cells[MODEL_N_SLOTS]. One below 0 is no cell. */
static inline void model_cells(const model_value *row, int32_t *cells) {
    uint8_t answers[{{ n_questions }}];
    MODEL_CLEAR(answers);
    for (int32_t asked = 0; asked < {{ n_features }}; asked++) {
        const double value = model_feature(row, model_asked_feature(asked));
        const int is_missing = model_is_missing(value);
        for (int32_t at = model_first_question(asked); at < model_first_question(asked + 1); at++)
            answers[at] = (uint8_t)(is_missing ? model_if_missing(at) : value > model_threshold(at));
    }
    for (int32_t ram = 0; ram < {{ n_rams }}; ram++) {
        const int32_t first = ram * MODEL_TUPLE_SIZE;
        uint32_t address[MODEL_N_WORDS];
        MODEL_CLEAR(address);
{% if circuit.n_words == 1 %}
{% for bit in range(encoder.tuple_size) | reverse %}
        address[0] = 2 * address[0] + answers[model_wire(first + {{ bit }})];
{% endfor %}
{% else %}
        for (int32_t bit = 0; bit < MODEL_TUPLE_SIZE; bit++)
            address[bit / 32] |= (uint32_t)answers[model_wire(first + bit)] << bit % 32;
{% endif %}
{% if encoder.ignore_zero %}
        uint32_t lit = 0;
        for (int32_t word = 0; word < MODEL_N_WORDS; word++) lit |= address[word];
{% endif %}
        for (int32_t slot = ram * {{ encoder.depth }}; slot < (ram + 1) * {{ encoder.depth }}; slot++)
            cells[slot] = {{ "!lit ? %d : " % ignored if encoder.ignore_zero else "" }}model_cell(address, slot);
    }
}
