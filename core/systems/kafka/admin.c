#include "admin.h"

kafka_admin_request kafka_admin_begin(rd_kafka_t *client, int timeout_ms)
{
    char ignored[128];
    kafka_admin_request request = {rd_kafka_AdminOptions_new(client, RD_KAFKA_ADMIN_OP_ANY),
                                   rd_kafka_queue_new(client), timeout_ms};
    rd_kafka_AdminOptions_set_request_timeout(request.options, timeout_ms, ignored, sizeof ignored);
    return request;
}

rd_kafka_event_t *kafka_admin_finish(kafka_admin_request *request, const kafka_context *context)
{
    rd_kafka_event_t *answer = NULL;
    int64_t deadline_ms = kafka_now_ms() + request->timeout_ms;
    while (!answer && !context->stopping && kafka_now_ms() < deadline_ms)
        answer = rd_kafka_queue_poll(request->queue, KAFKA_POLL_MS);
    kafka_admin_abandon(request);
    return answer;
}

void kafka_admin_abandon(kafka_admin_request *request)
{
    rd_kafka_AdminOptions_destroy(request->options);
    rd_kafka_queue_destroy(request->queue);
}

rd_kafka_resp_err_t kafka_admin_list_offsets(rd_kafka_t *client, rd_kafka_topic_partition_list_t *list)
{
    rd_kafka_resp_err_t code =
        list->cnt == 0 ? 0 : rd_kafka_offsets_for_times(client, list, KAFKA_REQUEST_MS);
    for (int i = 0; i < list->cnt && !code; i++)
        code = list->elems[i].err          ? list->elems[i].err
               : list->elems[i].offset < 0 ? RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE
                                           : RD_KAFKA_RESP_ERR_NO_ERROR;
    return code;
}
