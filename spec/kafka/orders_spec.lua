-- The example scripts/orders with default settings: its containers are told only their brokers, topics and job id.
local Shop = require "spec.support.shop"
local command = require "spec.support.command"
local compare = require "spec.support.compare_lines"
local http = require "socket.http"
local json = require("neap").json
local kafka = require "spec.support.kafka"

local JOB = "scripts/orders"
local PARTITIONS = 4
local SOURCES, OUTPUTS = { "customers", "orders", "payments" }, { "revenue", "unpaid" }
local MINUTE_TAKES_MS = 400

-- After a kill the group waits out the session, 10 s, so most rounds kill both containers, one after the other.
local ROUNDS = {
  { 1, after_checkpoint = true }, { 2, 1 }, { 1, 2, after_checkpoint = true }, { 2 }, { 1, 2 }, { 2, 1 },
}

describe("the orders example", function()
  after_each(command.clean_up)

  local broker, prefix = kafka.broker(), kafka.unique "shop"

  local function topic(id, job_id)
    return ("%s-%s%s"):format(prefix, id, job_id and "-" .. job_id or "")
  end

  local function create_outputs(job_id)
    for _, id in ipairs(OUTPUTS) do broker.admin:create_topic(topic(id, job_id), PARTITIONS) end
  end

  local function spawn(job_id, arguments)
    local names = { "--set", ("job.id=%s-%s"):format(prefix, job_id) }
    for _, id in ipairs(SOURCES) do table.insert(names, { "--set", ("streams.%s.topic=%s"):format(id, topic(id)) }) end
    for _, id in ipairs(OUTPUTS) do
      table.insert(names, { "--set", ("streams.%s.topic=%s"):format(id, topic(id, job_id)) })
    end
    return command.spawn { "run", JOB, "--brokers", broker.address, names, arguments }
  end

  local function results(job_id)
    local lines = {}
    for _, id in ipairs(OUTPUTS) do
      for _, record in ipairs(broker:consume(topic(id, job_id), "%k %s")) do
        local key, value = record:match "^(%S+) (.*)"
        lines[#lines + 1] = Shop.describe(key, json.decode(value))
      end
    end
    return lines
  end

  local function processed(container)
    local url = container:stderr():match "http://127%.0%.0%.1:%d+"
    local status = url and http.request(url .. "/status")
    return status and json.decode(status).messages_in or 0
  end

  -- Returns how many containers it killed.
  local function run_live(shop)
    local folders, containers, kills, next_minute_ms = { command.folder(), command.folder() }, {}, 0, 0
    local function start(number)
      containers[number] = spawn("live", { "--state-dir", folders[number], "--admin", "0" })
    end
    local function trade_until(condition, what)
      kafka.await(select(2, next(containers)), function()
        for _, container in pairs(containers) do assert(container:is_running(), container:stderr()) end
        if command.now_ms() < next_minute_ms then return false end
        next_minute_ms = command.now_ms() + MINUTE_TAKES_MS
        shop:run_a_minute(function(id, lines) broker:produce(topic(id), lines) end)
        return condition()
      end, what)
    end
    local function await_both_at_work()
      trade_until(function() return processed(containers[1]) > 0 and processed(containers[2]) > 0 end, "two at work")
    end
    local function committed()
      return kafka.sum(broker.admin:committed(("orders-%s-live"):format(prefix), topic "orders", PARTITIONS))
    end

    start(1)
    start(2)
    for _, round in ipairs(ROUNDS) do
      await_both_at_work()
      if round.after_checkpoint then
        local before = committed()
        trade_until(function() return committed() > before end, "a checkpoint")
      end
      for _, number in ipairs(round) do
        trade_until(function() return true end, "more input")
        assert.are.equal(128 + 9, containers[number]:kill().status)
        containers[number], kills = nil, kills + 1
      end
      for _, number in ipairs(round) do start(number) end
    end
    await_both_at_work()
    for _, container in ipairs(containers) do container:signal "TERM" end
    for _, container in ipairs(containers) do kafka.assert_ends(0, container:wait()) end
    return kills
  end

  local function run_on_files(format, path_of)
    local arguments = { "run", JOB, "--input-format", format }
    for _, id in ipairs(SOURCES) do table.insert(arguments, { "--input", id .. "=" .. path_of(id) }) end
    local result, lines = command.run(arguments), {}
    kafka.assert_ends(0, result)
    for i, record in ipairs(command.records(result.stdout)) do lines[i] = Shop.describe(record.key, record.value) end
    return lines
  end

  local function dump(id)
    return command.write(command.folder() .. "/dump.json", broker:kcat { "-C", "-e", "-q", "-J", "-t", topic(id) })
  end

  it("runs on its samples", function()
    assert.are.same({
      "ann: 1 orders for 4000", "bob: 1 orders for 1350", "o-2 of bob: 1350 unpaid at 1709284500000",
      "ann: 2 orders for 7000", "o-3 of ann: 3000 unpaid at 1709285400000", "bob: 2 orders for 10260",
    }, run_on_files("records", function(id) return ("%s/%s.jsonl"):format(JOB, id) end))
  end)

  it("has the same totals and unpaid orders live through ten kill -9s, replayed, and on a kcat dump", function()
    for _, id in ipairs(SOURCES) do broker.admin:create_topic(topic(id), PARTITIONS) end
    create_outputs "live"
    create_outputs "replay"
    local shop = Shop.new(1)

    assert.are.equal(10, run_live(shop))
    local expected, repriced = shop:expected()
    assert.is_true(repriced > 100)
    assert.is_true(#broker:consume(topic("unpaid", "live")) > 100)
    -- The last orders are not due yet: only the end of the stream tells that they stay unpaid.
    kafka.assert_ends(0, spawn("live", { "--until", "end" }):wait())
    compare("the live run", expected, results "live", true) -- What followed a checkpoint is sent again.

    kafka.assert_ends(0, spawn("replay", { "--until", "end" }):wait())
    compare("the replay", expected, results "replay")

    compare("the run on files", expected, run_on_files("kcat", dump))
  end)
end)
