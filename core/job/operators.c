/* Reads a graph's operators from the plan. */
#include "draft.h"

static void read_parents(neap_fields fields, neap_operator *op, int index)
{
    json_t *list = neap_fields_list(fields, "parents");
    int *parents = neap_draft_keep(fields.draft, neap_alloc(json_array_size(list), sizeof *parents));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *parent = json_array_get(list, i);
        if (json_is_integer(parent) && json_integer_value(parent) >= 0 && json_integer_value(parent) < index)
            parents[op->parent_count++] = (int)json_integer_value(parent);
        else
            neap_draft_fail(fields.draft, "the job's plan: the parents of '%s' must be operators before it",
                            op->name);
    }
    op->parents = parents;
}

void neap_draft_read_operators(neap_draft *draft, neap_job *job, neap_fields plan)
{
    json_t *list = neap_fields_list(plan, "operators");
    neap_operator *operators = neap_draft_keep(draft, neap_alloc(json_array_size(list), sizeof *operators));
    job->operators = operators;
    job->operator_count = (int)json_array_size(list);
    for (int i = 0; i < job->operator_count; i++) {
        neap_fields fields = {draft, json_array_get(list, (size_t)i), "an operator of the job's plan"};
        operators[i].name = neap_fields_text(fields, "name", "");
        operators[i].kind = neap_fields_text(fields, "kind", "");
        operators[i].where = neap_fields_text(fields, "where", "");
        read_parents(fields, &operators[i], i);
    }
}
