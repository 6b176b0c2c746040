local command = require "spec.support.command"
local kafka = require "spec.support.kafka"

local function counter(config)
  config = config or {}
  config["task.commit.ms"] = 50
  return kafka.job { task = kafka.COUNT, stores = { totals = {} }, config = config }
end

local function make_again(job, topic, config)
  job.admin:delete_topic(topic)
  job.admin:create_topic(topic, 1, config)
end

-- librdkafka 2.4 to 2.9 crash by themselves when a topic that they have cached gets a new id.
local major, minor = command.run({ "--version" }).stdout:match "librdkafka (%d+)%.(%d+)"
local crashes = major == "2" and tonumber(minor) >= 4 and tonumber(minor) <= 9
local it_while_running = crashes and pending or it

local REPLACED = "the topic was deleted and made again"

describe("an input that is deleted and made again, and grows past the checkpoint", function()
  after_each(command.clean_up)

  local function replace_input(job, count, expected)
    make_again(job, job.topics.input)
    job:produce("input", kafka.keyed_lines(count, 7, expected))
  end

  for _, count in ipairs { 1000, 1500 } do
    it(("is a gap for a job that was stopped, with %d records for 1,000"):format(count), function()
      local job, expected = counter(), {}
      job:produce("input", kafka.keyed_lines(1000, 7, expected))
      job:finish()
      replace_input(job, count, expected)
      for _ = 1, 2 do kafka.assert_ends(1, job:run(), "offset 1000", REPLACED, "streams.input.on_offset_gap") end
      assert.are.same(expected, kafka.totals(job:finish { ["streams.input.on_offset_gap"] = "oldest" }.stderr))
      assert.are.same(expected, kafka.totals(job:finish().stderr))
    end)
  end

  for _, guarantee in ipairs { "at_least_once", "exactly_once" } do
    for _, frozen in ipairs { false, true } do
      local kind = frozen and "frozen" or "running"
      it_while_running(("is a gap for a %s job under %s"):format(kind, guarantee), function()
        local job, expected = counter { ["job.guarantee"] = guarantee, ["streams.input.on_offset_gap"] = "oldest" }, {}
        job:produce("input", kafka.keyed_lines(1000, 7, expected))
        local process = job:spawn { ["kafka.consumer.session.timeout.ms"] = 30000 }
        job:await_checkpoint(process)
        if frozen then
          command.sleep(2000) -- A transaction's offsets are looked for only once they are sure to show.
          process:signal "STOP"
          command.sleep(300) -- Its last long poll ends empty.
        end
        replace_input(job, 1500, expected)
        process:signal "CONT"
        process:wait_for_log("as on_offset_gap says", 1, 20000)
        job:await_checkpoint(process)
        assert.are.same(expected, kafka.totals(process:stop().stderr))
      end)
    end
  end

  it_while_running("stops a running job that has no state, whose offsets go with the topic", function()
    local job = kafka.job { task = kafka.FORWARD, config = { ["task.commit.ms"] = 50 } }
    job:produce("input", kafka.keyed_lines(1000, 7))
    local process = job:spawn { ["kafka.consumer.session.timeout.ms"] = 30000 }
    job:await_checkpoint(process)
    process:signal "STOP"
    command.sleep(300)
    replace_input(job, 1500)
    process:signal "CONT"
    kafka.assert_ends(1, process:wait(20000), REPLACED)
  end)
end)

describe("the record by which a checkpoint knows its topic", function()
  after_each(command.clean_up)

  it("may have gone to retention or to compaction", function()
    local job, expected = counter(), {}
    job.admin:configure(job.topics.input,
      { ["cleanup.policy"] = "compact,delete", ["segment.ms"] = 1, ["min.cleanable.dirty.ratio"] = "0.0" })
    job:produce("input", kafka.keyed_lines(2, 2, expected))
    job:finish()
    job.admin:delete_records(job.topics.input, 0, 2)
    job:produce("input", { "a\t1", "b\t1" })
    job:finish()
    job:produce("input", { "b\t2" })
    job:produce("input", { "c\t1" })
    command.wait_until(function() return #job:values "input" == 3 or command.sleep(200) end, "compaction")
    expected.a, expected.b, expected.c = 1, 2, 1
    assert.are.same(expected, kafka.totals(job:finish().stderr))
  end)
end)

describe("a table's topic that is made again under a running job", function()
  after_each(command.clean_up)

  it_while_running("is read again from its start", function()
    local job = kafka.job { tables = { names = {} }, task = [[
      return { init = function(self, context) self.names = context.task:table "names" end,
        process = function(self, envelope, collector)
          collector:send("output", nil, self.names:get "a" or "none")
        end }]] }
    job:produce("names", { 'a\t"old"' })
    job:produce("input", { "1" })
    local process = job:spawn()
    job:await_values(process, "output", 1)
    make_again(job, job.topics.names)
    job:produce("names", { 'a\t"new"', 'b\t"other"' })
    process:wait_for_log("is read again", 1, 20000)
    job:produce("input", { "2" })
    assert.are.same({ '"old"', '"new"' }, job:await_values(process, "output", 2))
  end)
end)

describe("a changelog that is made again under a running job", function()
  after_each(command.clean_up)

  for _, busy in ipairs { false, true } do
    local when = busy and "at its next checkpoint" or "even if it is idle"
    it_while_running(("stops the job, %s, and it stays stopped"):format(when),
      function()
        local job = counter()
        job:produce("input", kafka.keyed_lines(100, 20))
        job:finish()
        local process = job:spawn()
        process:wait_for_log "started"
        make_again(job, job:changelog "totals", { ["cleanup.policy"] = "compact" })
        if busy then job:produce("input", kafka.keyed_lines(100, 100)) end
        kafka.assert_ends(1, process:wait(30000), "the changelog '" .. job:changelog "totals")
        assert.are.equal(100, job:committed "input"[0])
        kafka.assert_ends(1, job:run(), "the changelog '" .. job:changelog "totals")
      end)
  end
end)

describe("a partition_by topic that is deleted", function()
  after_each(command.clean_up)

  it("is a gap, and the remedy that the job names works", function()
    local job = kafka.job { stores = { totals = {} }, streams = [[
      return function(graph) graph:input("input"):partition_by("again", tostring):send_to "output" end]] }
    job:produce("input", { "1", "2" })
    job:finish()
    job.admin:delete_topic(job.group .. "-again")
    job:produce("input", { "3" })
    local refused = job:run()
    kafka.assert_ends(1, refused, "stream 'again'", "gap")
    local key, value = refused.stderr:match 'set (%S+) to "(%a+)"'
    job:finish { [key] = value }
    assert.are.same({ "1", "2", "3" }, job:values "output")
  end)
end)

describe("a job that takes the name of a stopped one", function()
  after_each(command.clean_up)

  it("is refused its state if it has none of its inputs, unless it moves to new ones by way of both", function()
    local job, expected = counter(), {}
    job:produce("input", kafka.keyed_lines(10, 3, expected))
    job:finish()
    local old, new = job.topics.input, kafka.unique "other"
    job.admin:create_topic(new, 1)
    job.broker:produce(new, kafka.keyed_lines(10, 3, expected))
    local function with_inputs(inputs)
      job.descriptor.inputs = inputs
      job:save()
      return job:run()
    end

    kafka.assert_ends(1, with_inputs { input = { topic = new } },
      ("read '%s', and this one reads '%s'"):format(old, new))
    kafka.assert_ends(0, with_inputs { input = { topic = old }, more = { topic = new } })
    assert.are.same(expected, kafka.totals(with_inputs { input = { topic = new } }.stderr))
  end)

  it("is refused it too after a run with stores of its own, and leaves it whole", function()
    local job, expected = counter(), {}
    job:produce("input", kafka.keyed_lines(10, 3, expected))
    job:finish()
    local old, new = job.topics.input, kafka.unique "other"
    job.admin:create_topic(new, 1)
    local function run_other(stores)
      job.broker:produce(new, kafka.keyed_lines(10, 3))
      local other = kafka.job { task = "return { process = function() end }", stores = stores }
      other.descriptor.name, other.descriptor.inputs = job.descriptor.name, { input = { topic = new } }
      other:save()
      return other:run()
    end

    kafka.assert_ends(0, run_other { own = {} })
    for _, stores in ipairs { { own = {}, totals = {} }, { totals = {} } } do
      kafka.assert_ends(1, run_other(stores), ("read '%s', and this one reads '%s'"):format(old, new))
    end
    job:produce("input", kafka.keyed_lines(10, 3, expected))
    assert.are.same(expected, kafka.totals(job:finish { "--state-dir", command.folder() }.stderr))
  end)
end)

describe("two containers that start from copies of one state folder", function()
  after_each(command.clean_up)

  it("each get their own identity, so neither fences the other", function()
    local job, expected = kafka.job { task = kafka.COUNT, stores = { totals = {} }, partitions = 2,
      config = { ["job.guarantee"] = "exactly_once" } }, {}
    job:produce("input", kafka.keyed_lines(100, 7, expected))
    job:finish()
    kafka.assert_ends(0, command.run({ "-a", job.state, job.state .. "-copy" }, { program = "cp" }))
    local first, second = job:spawn(), job:spawn { "--state-dir", job.state .. "-copy" }
    for _, process in ipairs { first, second } do process:wait_for_log "started" end
    job:await_members(first, 2)
    local failures = first:count_log "checkpoint" + second:count_log "checkpoint"
    for _ = 1, 5 do
      job:produce("input", kafka.keyed_lines(100, 7, expected))
      job:await_checkpoint(first)
    end
    assert.are.equal(failures, first:count_log "checkpoint" + second:count_log "checkpoint")
    first:stop()
    second:stop()
    assert.are.same(expected, kafka.totals(job:finish().stderr))
  end)
end)
