local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local kafka_cluster = require "spec.support.kafka_cluster"

describe("on three brokers", function()
  local cluster
  lazy_setup(function()
    cluster = kafka_cluster.start "broker.session.timeout.ms=5000\nbroker.heartbeat.interval.ms=500"
  end)
  lazy_teardown(function()
    cluster:destroy()
    command.clean_up()
  end)
  after_each(function()
    command.clean_up()
    cluster:heal()
  end)

  local function topic_on(replicas, config)
    local topic = kafka.unique "topic"
    cluster.admin:create_topic(topic, #replicas, config, replicas)
    return { topic = topic, partitions = #replicas }
  end

  local function counter(input, output, guarantee)
    return kafka.job { broker = cluster, task = kafka.COUNT, stores = { totals = {} }, inputs = { input = input },
      outputs = { output = output }, config = { ["task.commit.ms"] = 100, ["job.guarantee"] = guarantee } }
  end

  it("changelogs get as many replicas as the inputs have, or as topic.replication.factor says", function()
    local function replicas(job, settings)
      job:finish(settings)
      return #cluster.admin:partitions(job:changelog "totals")[0].replicas
    end
    assert.are.equal(3, replicas(counter({}, {})))
    assert.are.equal(1, replicas(counter(topic_on { { 1 } }, {})))
    assert.are.equal(2, replicas(counter({}, {}), { ["topic.replication.factor"] = 2 }))
  end)

  it("too few in-sync replicas are waited for, quietly, and named", function()
    local runs = {}
    for i, guarantee in ipairs { "at_least_once", "exactly_once" } do
      local job = counter(topic_on { { 1 } }, topic_on({ { 1, 3 } }, { ["min.insync.replicas"] = 2 }), guarantee)
      runs[i] = { job = job }
      cluster.admin:create_topic(job:changelog "totals", 1, { ["cleanup.policy"] = "compact" }, { { 1 } })
    end
    cluster.brokers[3]:stop()
    for _, run in ipairs(runs) do
      cluster.admin:await_isr(run.job.topics.output, 0, { 1 })
      run.job:produce("input", { "a\t1" })
      run.process = run.job:watch { ["kafka.producer.debug"] = "msg", ["kafka.consumer.session.timeout.ms"] = 10000 }
    end
    for _, run in ipairs(runs) do
      kafka.assert_stall(run.process, "replicas",
        ("in-sync replicas: partition 0 of the topic '%s' has 1, and needs 2"):format(run.job.topics.output))
      local refused = run.process:count_log "encountered error: Broker: Not enough in-sync replicas"
      assert.is_true(refused > 0 and refused < 200, refused .. " refused requests")
    end
    cluster:heal()
    for _, run in ipairs(runs) do
      run.job:await_checkpoint(run.process)
      kafka.await_ready(run.process)
      assert.are.same({ "1" }, run.job:values "output")
    end
  end)

  it("a frozen broker is left behind, or named where it alone has a partition", function()
    local stranded = counter(topic_on { { 2 }, { 1 } }, topic_on { { 2 } })
    cluster.admin:create_topic(stranded:changelog "totals", 2, { ["cleanup.policy"] = "compact" }, { { 2 }, { 2 } })
    local led_by_1 = { { 1, 2, 3 } }
    local runs = { counter(topic_on(led_by_1), topic_on(led_by_1)),
      counter(topic_on(led_by_1), topic_on(led_by_1), "exactly_once"), stranded }
    for i, job in ipairs(runs) do
      job:produce("input", { "a\t1" }, { "-p", 0 })
      runs[i] = { job = job, process = job:watch { ["kafka.consumer.session.timeout.ms"] = 10000 } }
    end
    for _, run in ipairs(runs) do run.job:await_checkpoint(run.process) end

    cluster.brokers[1]:signal "STOP"
    local frozen_ms = command.now_ms()
    cluster.brokers[1]:await_fenced()
    for i = 1, 2 do cluster.brokers[2]:produce(runs[i].job.topics.input, { "a\t2" }) end
    for i = 1, 2 do
      -- librdkafka's own time-outs are a minute.
      runs[i].job:await_checkpoint(runs[i].process, math.ceil(frozen_ms + 50000 - command.now_ms()))
    end
    kafka.await_wait(runs[3].process, "broker", 5)
    runs[3].process:wait_for_log(("a broker to lead partition 1 of the topic '%s'"):format(stranded.topics.input))
    cluster:heal()
    for i = 1, 2 do assert.are.same({ a = 2 }, kafka.totals(runs[i].process:stop().stderr)) end
  end)

  it("a broker that has left the cluster is not waited for until requests time out", function()
    local job = kafka.job { broker = cluster, task = kafka.FORWARD, inputs = { input = topic_on { { 2 } } },
      outputs = { output = topic_on { { 1, 2, 3 } } }, config = { ["task.commit.ms"] = 100 } }
    job:produce("input", { "a\t1" })
    local process = job:spawn { ["kafka.consumer.session.timeout.ms"] = 10000,
      ["kafka.producer.socket.timeout.ms"] = 300000, ["kafka.producer.topic.metadata.refresh.interval.ms"] = -1 }
    job:await_checkpoint(process)
    cluster.brokers[1]:signal "STOP"
    cluster.brokers[1]:await_fenced()
    cluster.brokers[2]:produce(job.topics.input, { "a\t2" })
    job:await_checkpoint(process, 60000)
    process:wait_for_log "broker 1 has left the cluster"
  end)

  it("a log that an unclean election truncated, and that grew back, is a gap", function()
    local runs = {}
    for i = 1, 2 do
      local job = counter(topic_on { { 3, 2 } }, topic_on { { 1 } })
      cluster.admin:create_topic(job:changelog "totals", 1, { ["cleanup.policy"] = "compact" }, { { 1 } })
      job:produce("input", kafka.keyed_lines(10, 3), { "-X", "acks=all" })
      runs[i] = { job = job, process = job:spawn { ["kafka.consumer.session.timeout.ms"] = 10000 } }
    end
    local stopped, running = runs[1], runs[2]
    cluster.brokers[2]:stop()
    for _, run in ipairs(runs) do
      cluster.admin:await_isr(run.job.topics.input, 0, { 3 })
      run.job:produce("input", kafka.keyed_lines(10, 3))
      run.job:await_checkpoint(run.process)
    end
    stopped.process:stop()
    cluster.brokers[3]:stop()
    cluster.brokers[2]:start()
    for _, run in ipairs(runs) do
      cluster.admin:elect_leader(run.job.topics.input, 0, "unclean")
      run.job:produce("input", kafka.keyed_lines(30, 5))
    end
    kafka.assert_ends(1, stopped.job:run(), "offset 20", "its log was truncated")
    kafka.assert_ends(1, running.process:wait(), "offset 20", "on_offset_gap")
  end)
end)
