local json = require("neap").json
local testing = require "neap.testing"

local JOB = [[return require("neap").application {
  name = "harness", task = "task",
  inputs = { events = {}, shouts = { topic = "loud", key = "integer", value = "upper" } },
  outputs = { out = { topic = "results" }, loud_out = { value = "upper" }, dead = {} },
  stores = { totals = {}, numbers = { key = "integer", value = "upper" } },
  tables = { names = { topic = "names" } },
}]]

local TASK = [[local neap = require "neap"
local Task = {}
steps = {}
function Task:init(context)
  self.context, self.totals = context, context.task:store "totals"
  steps[#steps + 1] = "init " .. context.task.model.name
end
function Task:process(envelope, collector, coordinator)
  if envelope.key == "bad" then error "it broke" end
  if envelope.stream == "shouts" then
    self.context.task:store("numbers"):put(envelope.key, envelope.value)
    return collector:send("loud_out", envelope.raw_value, envelope.value)
  end
  if envelope.key == "name" then return collector:send("out", nil, self.context.task:table("names"):get "ann") end
  if envelope.key == "offset" then return collector:send("out", nil, envelope.offset) end
  if envelope.key == "parse" then return envelope.value end
  if envelope.key then self.totals:put(envelope.key, (self.totals:get(envelope.key) or 0) + 1) end
  self.context.task.metrics:counter("seen", { key = envelope.key or "" }):inc()
  collector:forward("out", envelope, { partition = envelope.partition })
end
function Task:window(collector) collector:send("out", "window", neap.now_ms()) end
function Task:on_end_of_stream(collector) collector:send("out", "end", true) end
function Task:close() steps[#steps + 1] = "close " .. self.context.task.model.name end
return Task]]

local UPPER = [[return { encode = function(text) return text:upper() end, decode = string.lower }]]

local function start(options)
  options = options or {}
  options.modules = { job = JOB, task = TASK, upper = UPPER }
  return testing.start("job.lua", options)
end

local function column(records, field)
  local list = {}
  for index, record in ipairs(records) do
    list[index] = record[field]
  end
  return list
end

local function collect(iterator)
  local list = {}
  for key, value in iterator do
    list[#list + 1] = key .. "=" .. value
  end
  return table.concat(list, " ")
end

describe("records in a spec", function()
  it("come out whole, and are taken once", function()
    local job <close> = start { partitions = 2, now_ms = 500 }
    local headers = { { name = "tag", value = "1" }, { name = "tag", value = "2" }, { name = "bare" } }
    job:send("events", "a", { n = 1 }, { partition = 1, timestamp = 7, headers = headers })
    job:send("events", nil, json.null)

    assert.are.same({
      { key = "a", value = { n = 1 }, partition = 1, timestamp = 7, headers = headers },
      { value = json.null, partition = 0, timestamp = 500, headers = {} },
    }, job:output "out")
    assert.are.same({}, job:output "out")
  end)

  it("show their topic and bytes, and keep nil apart from empty", function()
    local job <close> = start()
    job:send("events", "", nil, { headers = { b = "2", a = "1" } })
    job:send("events", nil, nil, { raw_key = "k", raw_value = " 1 " })

    local tombstone, raw = table.unpack(job:output "out")
    assert.are.same({ "results", "" }, { tombstone.topic, tombstone.raw_key, tombstone.raw_value })
    assert.are.same({ "a", "b" }, column(tombstone.headers, "name"))
    assert.are.same({ "k", " 1 ", 1 }, { raw.key, raw.raw_value, raw.value })
  end)

  it("go where a producer would put their key", function()
    local job <close> = start { partitions = 15 }
    job:send("events", "TT0124", 1)
    assert.are.equal(10, job:output("out")[1].partition)
  end)

  it("pass through the stream's serdes, modules too", function()
    local job <close> = start()
    job:send("shouts", 5, "hello")
    local record = job:output("loud_out")[1]
    assert.are.same({ "HELLO", "hello", "HELLO" }, { record.key, record.value, record.raw_value })
  end)

  it("are given as bytes when they do not decode", function()
    local job <close> = start { config = { ["task.on.error"] = "dead_letter", ["task.dead.letter.stream"] = "dead" } }
    job:send("events", "parse", nil, { raw_value = "{oops" })
    assert.are.equal("{oops", job:output("dead")[1].value)
  end)

  it("can feed a table", function()
    local job <close> = start()
    job:send("names", "ann", "Ann Lee")
    job:send("events", "name", 1)
    assert.are.equal("Ann Lee", job:output("out")[1].value)
  end)

  it("can leave gaps in the offsets", function()
    local job <close> = start()
    job:send_all("events", { { key = "offset" }, { key = "offset", offset = 5 }, { key = "offset" } })
    assert.are.same({ 0, 5, 6 }, column(job:output "out", "value"))
  end)

  it("wait for a job that has stopped", function()
    local job <close> = start()
    job:stop()
    job:send("shouts", 1, "later")
    assert.are.same({}, job:output "loud_out")
    job:restart()
    assert.are.same({ "later" }, column(job:output "loud_out", "value"))
  end)

  it("can have topics of different widths", function()
    local job <close> = start { partitions = { events = 3, names = 3 } }
    assert.are.equal(3, #job:status().tasks)
    assert.error_matches(function() job:send("shouts", 1, "x", { partition = 1 }) end, "at most 0")
  end)
end)

describe("the manual clock", function()
  it("stops at each deadline on the way", function()
    local job <close> = start { now_ms = 1000, config = { ["task.window.ms"] = 100 } }
    job:advance(99)
    assert.are.same({}, job:output "out")
    job:advance(251)
    assert.are.same({ 1100, 1200, 1300 }, column(job:output "out", "value"))
    assert.are.equal(1350, job:now_ms())
  end)

  it("brings checkpoints", function()
    local job <close> = start { config = { ["task.commit.ms"] = 1000 } }
    job:send("events", "a", 1)
    job:advance(999)
    assert.are_not.equal(1, job:checkpoint("events", 0))
    job:advance(1)
    assert.are.equal(1, job:checkpoint("events", 0))
  end)
end)

describe("a store's view", function()
  it("reads and iterates one partition", function()
    local job <close> = start { partitions = 2 }
    local totals = job:store("totals", 1)
    for _, key in ipairs { "b", "ab", "a", "", "a", "c" } do
      job:send("events", key, 1, { partition = 1 })
    end

    assert.are.equal(2, totals:get "a")
    assert.is_nil(totals:get "aa")
    assert.are.equal("=1 a=2 ab=1 b=1 c=1", collect(totals:all()))
    assert.are.equal("ab=1 b=1", collect(totals:range("aa", "c")))
    assert.are.equal("a=2 ab=1", collect(totals:prefix "a"))
    assert.are.equal("", collect(job:store("totals"):all()))
  end)

  it("orders integer keys by value, and uses the store's serde", function()
    local job <close> = start()
    job:send_all("shouts", { { key = 300, value = "c" }, { key = -2, value = "a" }, { key = 0, value = "b" } })
    assert.are.equal("-2=a 0=b", collect(job:store("numbers"):range(nil, 300)))
    assert.are.equal("c", job:store("numbers"):get(300))
  end)

  it("shows what a restart would find while the job is not running, and changes nothing", function()
    local job <close> = start { partitions = 2 }
    local totals = job:store("totals", 1)
    job:send("events", "a", 1, { partition = 1 })
    job:advance(5000)
    job:send("events", "a", 1, { partition = 1 })
    job:crash()
    job:output "out"
    assert.are.equal(1, totals:get "a")
    assert.are.equal(1, job:checkpoint("events", 1))
    assert.are.same({}, job:output "out")

    job:restart()
    assert.are.equal(2, totals:get "a")
    job:stop()
    assert.are.equal(2, totals:get "a")
  end)

  it("writes no checkpoint for a job that crashed before its first", function()
    local job <close> = start { config = { ["task.commit.ms"] = -1 } }
    job:send("events", "a", 1)
    job:crash()
    assert.is_nil(job:store("totals"):get "a")
    assert.is_nil(job:checkpoint("events", 0))
  end)
end)

describe("a job in a spec", function()
  it("counts a record once across a crash, which runs no stop step", function()
    local job <close> = start { config = { ["task.commit.ms"] = -1 } }
    job:send("events", "a", 1)
    job:crash()
    assert.is_false(job:is_running())
    assert.are.same({ "init Partition 0" }, job:eval "steps")

    job:restart()
    assert.is_true(job:is_running())
    assert.are.equal(1, job:store("totals", 0):get "a")
    assert.are.equal(2, #job:output "out")
  end)

  it("closes and checkpoints at a stop, with no end of stream", function()
    local job <close> = start()
    job:send("events", "a", 1)
    job:stop()
    assert.are.same({ "init Partition 0", "close Partition 0" }, job:eval "return steps")
    assert.are.equal(1, job:checkpoint "events")
    assert.are.same({ "a" }, column(job:output "out", "key"))
  end)

  it("reaches the end of the stream when it is finished, and can then run on", function()
    local job <close> = start()
    job:finish()
    assert.is_false(job:is_running())
    job:restart()
    job:send("events", "a", 1)
    assert.are.same({ "end", "a" }, column(job:output "out", "key"))
  end)

  it("can run over records that were there first, to the head or to the end", function()
    local job <close> = start { run_until = "caught-up", records = { events = { { key = "a", value = 1 } } } }
    assert.is_false(job:is_running())
    job:restart { run_until = "end", records = { events = { { key = "b", value = 1 } } } }
    assert.is_false(job:is_running())
    assert.are.same({ "a", "b", "end" }, column(job:output "out", "key"))
  end)

  it("stops cleanly before a restart, which may change the config", function()
    local job <close> = start()
    job:send("events", "a", 1)
    job:restart { config = { ["task.window.ms"] = 10 } }
    job:advance(10)
    assert.are.same({ "a", "window" }, column(job:output "out", "key"))
  end)

  it("gives up and takes back tasks", function()
    local job <close> = start { partitions = 2 }
    job:assign { 0 }
    job:send("events", "a", 1, { partition = 1 })
    assert.are.same({}, job:output "out")
    assert.error_matches(function() job:store("totals", 1):get "a" end, "no task for partition 1")

    job:assign { 0, 1 }
    assert.are.equal(1, job:store("totals", 1):get "a")
    assert.are.same({ "init Partition 0", "init Partition 1", "close Partition 1", "init Partition 1" },
      job:eval "steps")
  end)

  it("totals a metric over tasks and labels", function()
    local job <close> = start { partitions = 2 }
    job:send_all("events", { { key = "a", partition = 0 }, { key = "a", partition = 1 }, { key = "b" } })
    assert.are.equal("3", tostring(job:metric "seen"))
    assert.are.equal(2, job:metric("seen", { key = "a" }))
    assert.are.equal(0, job:metric "unseen")
  end)

  it("takes a file's name for its module's", function()
    local job = testing.start("job.lua", { modules = {
      ["job.lua"] = JOB, ["task.lua"] = TASK, upper = "return (require 'lib.case')", ["lib/case.lua"] = UPPER,
    } })
    assert.is_true(job:reload { ["upper.lua"] = "replaced = true " .. UPPER })
    assert.is_true(job:eval "replaced")
  end)

  it("has a Lua state of its own", function()
    local one <close>, other = start(), start()
    one:eval "mine = { 1, { deep = true } }"
    assert.are.same({ 1, { deep = true } }, one:eval "mine")
    assert.is_nil(other:eval "mine")
    assert.is_nil(rawget(_G, "mine"))
    assert.is_false(one:eval "false")
    assert.error_matches(function() one:eval "print" end, "a function is not plain data")
    assert.error_matches(function() one:eval "error 'inside'" end, "inside")
  end)

  it("keeps its log, and its status", function()
    local job <close> = start { config = { ["task.on.error"] = "hold" } }
    assert.is_true(job:status().ready)
    job:log()
    job:send("events", "bad", 1)
    assert.matches("it broke", table.concat(job:log(), "\n"))
    assert.are.same({}, job:log())
    assert.is_false(job:status().ready)
    assert.are.equal("held", job:status().tasks[1].state)
    assert.is_nil(job:status().last_reload)
  end)

  it("raises its failure once, with the script's file and line", function()
    local job <close> = start()
    job:send("events", "a", 1)
    assert.error_matches(function() job:send("events", "bad", 1) end, "task%.lua:9: it broke")
    assert.is_false(job:is_running())
    job:advance(1000)
    assert.are.equal(1, job:checkpoint "events")
    assert.are.equal(1, job:store("totals"):get "a")
    assert.error_matches(function() job:restart() end, "it broke")
  end)
end)

describe("a mistake in a spec", function()
  local job
  setup(function() job = start() end)
  teardown(function() job:close() end)

  local function closed(view)
    local gone = start()
    local store = gone:store "totals"
    gone:close()
    return view and store or gone
  end

  for _, case in ipairs {
    { "unknown input or table 'x' (known: events, names, shouts)", function() job:send("x", 1, 1) end },
    { "unknown output 'events' (known: dead, loud_out, out)", function() job:output "events" end },
    { "unknown store 'x' (known: numbers, totals)", function() job:store "x" end },
    { "unknown input 'out'", function() job:checkpoint "out" end },
    { "unknown option 'partiton'", function() job:send("events", "a", 1, { partiton = 0 }) end },
    { "unknown option 'now'", function() start { now = 1 } end },
    { "partition of 'events' must be at most 0", function() job:send("events", "a", 1, { partition = 1 }) end },
    { "partitions must be at least 1", function() start { partitions = 0 } end },
    { "the value for 'events': cannot encode value.f", function() job:send("events", "a", { f = print }) end },
    { "the key for 'shouts'", function() job:send("shouts", "five", "x") end },
    { "record 2: expected table", function() job:send_all("events", { { key = "a" }, "b" }) end },
    { "a header's name: expected string", function() job:send("events", "a", 1, { headers = { {} } }) end },
    { "expected integer, got 1.5", function() job:advance(1.5) end },
    { "must be at least 0", function() job:advance(-1) end },
    { "a key of store 'numbers': expected integer", function() job:store("numbers"):get "1" end },
    { "with a colon", function() job.send("events", "a", 1) end },
    { "the job is closed", function() closed():advance(1) end },
    { "the job is closed", function() closed(true):get "a" end },
    { "task.comit.ms", function() start { config = { ["task.comit.ms"] = 1 } } end },
    { "no-such-job.lua", function() testing.start "no-such-job.lua" end },
  } do
    it("says " .. case[1] .. ", and leaves the job as it was", function()
      local succeeded, message = pcall(case[2])
      assert.is_false(succeeded)
      assert.matches(case[1], message, 1, true)
      assert.matches("^[^:]*harness_spec%.lua:%d+: ", message)
      job:advance(0)
      assert.are.same({}, job:output "out")
    end)
  end
end)
