#include "ledger.h"

#include <stdlib.h>

static kafka_epoch *create_epoch(int64_t id)
{
    kafka_epoch *epoch = neap_alloc(1, sizeof *epoch);
    epoch->id = id;
    return epoch;
}

void kafka_ledger_init(kafka_ledger *ledger)
{
    *ledger = (kafka_ledger){0};
    ledger->open = ledger->oldest = create_epoch(1);
    kafka_monitor_init(&ledger->monitor);
}

void kafka_ledger_free(kafka_ledger *ledger)
{
    kafka_ledger_write_off(ledger);
    free(ledger->open);
    kafka_monitor_free(&ledger->monitor);
}

static void drop_oldest(kafka_ledger *ledger)
{
    kafka_epoch *epoch = ledger->oldest;
    ledger->settled_through = epoch->id;
    ledger->oldest = epoch->next;
    free(epoch);
}

static void settle(kafka_ledger *ledger, kafka_epoch *epoch)
{
    kafka_lock(&ledger->monitor);
    epoch->settled = true;
    while (ledger->oldest->settled)
        drop_oldest(ledger);
    kafka_unlock_changed(&ledger->monitor);
}

int64_t kafka_ledger_seal(kafka_ledger *ledger)
{
    kafka_epoch *epoch = ledger->open;
    int64_t id = epoch->id, sent = ledger->sent;
    if (sent == 0)
        return id - 1;
    kafka_lock(&ledger->monitor);
    epoch->sealed_at_ms = kafka_now_ms();
    ledger->open = epoch->next = create_epoch(id + 1);
    kafka_unlock(&ledger->monitor);
    ledger->sent = 0;
    if (atomic_fetch_add(&epoch->balance, sent) == -sent)
        settle(ledger, epoch);
    return id;
}

void kafka_ledger_count(kafka_ledger *ledger, kafka_epoch *epoch)
{
    if (atomic_fetch_sub(&epoch->balance, 1) == 1)
        settle(ledger, epoch);
}

bool kafka_ledger_await(kafka_ledger *ledger, int64_t id, int64_t timeout_ms)
{
    kafka_lock(&ledger->monitor);
    if (ledger->settled_through < id && timeout_ms > 0)
        kafka_wait(&ledger->monitor, timeout_ms);
    bool settled = ledger->settled_through >= id;
    kafka_unlock(&ledger->monitor);
    return settled;
}

int64_t kafka_ledger_waited_ms(kafka_ledger *ledger)
{
    kafka_lock(&ledger->monitor);
    int64_t since_ms = ledger->oldest->sealed_at_ms;
    kafka_unlock(&ledger->monitor);
    return since_ms ? kafka_now_ms() - since_ms : -1;
}

void kafka_ledger_lose(kafka_ledger *ledger, int64_t id, const char *cause)
{
    kafka_lock(&ledger->monitor);
    if (id > ledger->forgiven_through && !ledger->lost) {
        neap_error_set(&ledger->loss, "%s", cause);
        ledger->lost = true;
    }
    kafka_unlock_changed(&ledger->monitor);
}

bool kafka_ledger_is_lost(kafka_ledger *ledger, neap_error *cause)
{
    if (!ledger->lost)
        return false;
    kafka_lock(&ledger->monitor);
    *cause = ledger->loss;
    kafka_unlock(&ledger->monitor);
    return true;
}

void kafka_ledger_forgive(kafka_ledger *ledger)
{
    int64_t id = kafka_ledger_seal(ledger);
    kafka_lock(&ledger->monitor);
    ledger->forgiven_through = id;
    ledger->lost = false;
    kafka_unlock(&ledger->monitor);
}

bool kafka_ledger_is_forgiven(kafka_ledger *ledger, int64_t id)
{
    kafka_lock(&ledger->monitor);
    bool forgiven = id <= ledger->forgiven_through;
    kafka_unlock(&ledger->monitor);
    return forgiven;
}

void kafka_ledger_write_off(kafka_ledger *ledger)
{
    kafka_lock(&ledger->monitor);
    while (ledger->oldest != ledger->open)
        drop_oldest(ledger);
    kafka_unlock_changed(&ledger->monitor);
}
