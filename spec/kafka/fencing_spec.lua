local command = require "spec.support.command"
local kafka = require "spec.support.kafka"

-- In the container whose app.zombie is set, the first call that finds the trigger writes to the store, asks for a
-- commit, and freezes the process just before that commit is made.
local ZOMBIE = [[
  local Count = require "count"
  local Zombie = { process = Count.process, close = Count.close }
  function Zombie:init(context)
    Count.init(self, context)
    self.trigger = context.job.config:get "app.zombie"
  end
  function Zombie:window(collector, coordinator)
    if not (self.trigger and os.remove(self.trigger)) then return end
    self.totals:put("zombie", 1)
    collector:send("output", "zombie", 1)
    coordinator:commit(require("neap").CURRENT_TASK)
    print "freezing"
    os.execute "kill -STOP $PPID"
  end
  return Zombie]]

local function counter(guarantee, config)
  config = config or {}
  config["job.guarantee"] = guarantee
  return kafka.job { task = ZOMBIE, files = { ["count.lua"] = kafka.COUNT }, stores = { totals = {} }, config = config }
end

-- Under exactly_once, the output must be each key's counts from 1 up, once each.
local function assert_exact(job, guarantee, expected)
  command.remove(job.state)
  assert.are.same(expected, kafka.totals(job:finish().stderr))
  if guarantee ~= "exactly_once" then return end
  local seen = {}
  for _, line in ipairs(job:values("output", "%k %s")) do
    local key, total = line:match "(%S+) (%d+)"
    seen[key] = (seen[key] or 0) + 1
    assert.are.equal(seen[key], tonumber(total))
  end
  assert.are.same(expected, seen)
end

for _, guarantee in ipairs { "at_least_once", "exactly_once" } do
  describe("under " .. guarantee .. ",", function()
    after_each(command.clean_up)

    for situation, records in pairs { ["has read records"] = 100, ["has never read a record"] = 0 } do
      it("a frozen owner that " .. situation .. " cannot commit when it wakes", function()
        local job, expected = counter(guarantee), {}
        if records > 0 then
          job:produce("input", kafka.keyed_lines(records, 7, expected))
          job:finish()
        end
        -- With a client id of its own, its heir cannot fence its producer: the group's generation must do.
        local zombie = job:spawn { ["app.zombie"] = job.folder .. "/trigger", ["task.window.ms"] = 20,
          ["kafka.client.id"] = "zombie",
          ["task.commit.ms"] = 500000, ["task.flush.on.idle"] = false, ["kafka.consumer.session.timeout.ms"] = 2000 }
        zombie:wait_for_log "started"
        command.write(job.folder .. "/trigger", "")
        zombie:wait_for_log "freezing"

        -- The heir shares the state folder, in which the zombie holds its locks.
        job:produce("input", kafka.keyed_lines(100, 7, expected))
        job:finish()
        zombie:signal "CONT"
        zombie:wait_for_log("started", 2)
        assert.are.equal(0, zombie:stop().status)
        assert.is_nil(table.concat(job.broker:consume(job:changelog "totals", "%k")):find "zombie")
        assert_exact(job, guarantee, expected)
      end)
    end

    it("a container whose producer is fenced goes back to its checkpoint, and on", function()
      local job, expected = counter(guarantee, { ["task.commit.ms"] = 50, ["processor.id"] = "one" }), {}
      local process = job:spawn()
      job:produce("input", kafka.keyed_lines(100, 7, expected))
      job:await_checkpoint(process)
      job.broker:kcat { "-P", "-t", job.topics.output, "-X", "transactional.id=" .. job.group .. "-one",
        "-X", "enable.idempotence=true" }
      job:produce("input", kafka.keyed_lines(100, 7, expected))
      job:await_checkpoint(process)
      assert.is_true(process:count_log "started" >= 2)
      assert.are.equal(0, process:stop().status)
      assert_exact(job, guarantee, expected)
    end)

    it("300,000 records are counted exactly, with kill -9 midway", function()
      local job, expected = counter(guarantee, { ["task.commit.ms"] = 20, ["processor.id"] = "one" }), {}
      job:produce("input", kafka.keyed_lines(150000, 1000, expected))
      local process = job:spawn()
      process:wait_until(function() return kafka.sum(job:committed "input") > 0 end, "a first checkpoint")
      process:kill()
      job:produce("input", kafka.keyed_lines(150000, 1000, expected))
      job:finish()
      assert.are.equal(300000, kafka.sum(expected))
      assert_exact(job, guarantee, expected)
    end)
  end)
end

describe("the transaction that a killed container leaves open", function()
  after_each(command.clean_up)

  -- Left alone, it would stay open for ten minutes.
  local SLOW = { ["task.commit.ms"] = 500000, ["task.flush.on.idle"] = false, ["job.guarantee"] = "exactly_once" }

  local function leave_open(job, process)
    job:produce("input", { "1" })
    kafka.await(process, function() return job:ends "output"[0] > 0 end, "uncommitted output")
    process:kill()
  end

  it("is ended when that container starts again", function()
    local job = kafka.job { task = kafka.FORWARD, config = SLOW }
    leave_open(job, job:spawn())
    job:finish()
    assert.are.same({ "1" }, job:values "output")
  end)

  it("is ended by the container that takes its tasks", function()
    local job = kafka.job { task = kafka.FORWARD, config = SLOW }
    local owner = job:spawn { ["kafka.consumer.session.timeout.ms"] = 2000 }
    owner:wait_for_log "assigned"
    local heir = job:spawn { ["task.flush.on.idle"] = true }
    heir:wait_for_log "has no task yet"
    job:await_members(heir, 2)
    leave_open(job, owner)
    assert.are.same({ "1" }, job:await_values(heir, "output", 1))
  end)
end)

describe("a job that starts at upcoming records", function()
  after_each(command.clean_up)

  it("skips none if it crashes before its first checkpoint", function()
    local job = kafka.job { inputs = { input = { offset_default = "upcoming" } },
      config = { ["task.commit.ms"] = 3600000, ["processor.id"] = "one" }, task = [[
        return { process = function(self, envelope) print("saw " .. envelope.value) end }]] }
    job:produce("input", { '"the past"' })
    local process = job:spawn()
    kafka.await(process, function()
      job:produce("input", { '"news"' })
      return process:count_log "saw news" > 0
    end, "a first message")
    process:kill()
    local log = job:finish().stderr
    assert.matches("saw news", log, 1, true)
    assert.is_nil(log:find "the past")
  end)
end)
