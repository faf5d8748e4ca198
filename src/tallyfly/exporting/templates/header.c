/* A {{ "classifier" if plan.classes else "novelty filter" }}, exported by tallyfly. It is C99 and C++, and uses no library, heap or writable table.
 *
{% if is_private %}
 * It was made only from private counts, and reveals no more than they do.
{% else %}
 * It is not protected by noise. It reveals what the model does, so guard it, and any program built from it, alike.
{% endif %}
 *
 *     model_value row[MODEL_N_COLUMNS] = {...};
{% if plan.classes %}
 *     int32_t number = model_predict(row);              a class's number
 *     const char *name = model_class_name(number);      in UTF-8
 *     model_probabilities(row, out);                    into double out[MODEL_N_CLASSES]
 *     model_scores(row, out);                           log-probabilities, up to a constant
{% else %}
 *     double novelty = model_novelty(row);              from 0 (familiar) to 1 (never seen)
 *     double score = model_score(row);                  lower is more abnormal
{% if program.threshold is not none %}
 *     int flag = model_is_outlier(row);                 whether the score is below the threshold
{% endif %}
{% endif %}
 *
 * A missing value is NaN, which model_missing() gives. Infinity, and a code that is no category's, are missing too.
 * For rows of another type, such as float or uint8_t, define MODEL_VALUE before including this file.
 *
{% if plan.columns %}
{% for column in plan.columns %}
 * row[{{ loop.index0 }}]: {{ column.name | quoted }}, {{ {"category": "a category's code", "boolean": "0 or 1", "date": "days since 1970-01-01"}.get(column.kind, "a number") }}
{% for category in column.categories %}
 *     {{ loop.index0 }}: {{ category | quoted }}
{% endfor %}
{% for code in column.missing if column.kind != "category" %}
 *     pass NaN in place of {{ code | quoted }}
{% endfor %}
{% endfor %}
{% else %}
 * A row has the numbers that the model was given, in their order.
{% endif %}
{% if plan.classes %}
 *
{% for label in plan.classes %}
 * class {{ loop.index0 }}: {{ label | quoted }}
{% endfor %}
{% endif %}
 */
#ifndef MODEL_H_{{ digest }}
#define MODEL_H_{{ digest }}

#include <float.h>
#include <stdint.h>

#if DBL_MANT_DIG != 53
#error "this model needs a double of 64 bits"
#endif
#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "this model needs NaN and exact arithmetic; compile it without -ffast-math"
#endif

#define MODEL_N_COLUMNS {{ plan.columns | length if plan.columns else plan.encoder.n_features }}
{% if plan.classes %}
#define MODEL_N_CLASSES {{ plan.n_classes }}
{% endif %}
{% if program.units %}
#define MODEL_N_SLOTS {{ program.units.n_slots }} /* how many cells a row has */
{% endif %}
#ifndef MODEL_VALUE
#define MODEL_VALUE double
#endif
typedef MODEL_VALUE model_value;

{{ body }}

#endif
