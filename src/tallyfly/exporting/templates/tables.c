{% for name, table in tables.items() %}
static inline {{ table.c_type }} model_{{ name }}(int32_t at) {
{% if table.constant %}
    (void)at;
    return {{ table.constant }};
{% elif table.is_identity %}
    return ({{ table.c_type }})at;
{% else %}
    static const {{ table.stored_type }} values[] = {
{{ table.lines() }}
    };
{% if table.packed_bits %}
    const uint32_t bit = (uint32_t)at * {{ table.packed_bits }};
    return (int32_t)(values[bit / 8] >> bit % 8 & {{ 2 ** table.packed_bits - 1 }}) + {{ table.lowest }};
{% else %}
    return ({{ table.c_type }})values[at];
{% endif %}
{% endif %}
}

{% endfor %}
