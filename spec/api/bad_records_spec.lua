local script = require "spec.support.script"
local run, mentions = script.run, script.mentions

local ROWS = {
  { key = "a", value = 1, partition = 0 }, { value = 2, partition = 0 }, { key = "c", value = 3, partition = 0 },
}

local function start(policy, global, options)
  options = options or {}
  return script.start {
    job = { tables = { rows = { topic = "rows", global = global, key = options.key } },
      outputs = { out = {}, dead = {} },
      config = { ["task.on.error"] = policy, ["task.dead.letter.stream"] = "dead" } },
    config = options.config,
    partitions = 2,
    records = { rows = options.rows or ROWS },
  }
end

local function headers_of(record)
  local headers = {}
  for _, header in ipairs(record.headers) do headers[header.name:gsub("^__neap%.errors%.", "")] = header.value end
  return headers
end

for _, global in ipairs { false, true } do
  describe(("a record with no key in a %s table"):format(global and "global" or "task's"), function()
    after_each(script.close_all)

    it("fails the job by default, with its place and the remedy", function()
      mentions(script.failure(start, "fail", global), "stream 'rows', partition 0, offset 1", "need keys",
        "task.on.error")
    end)

    it("is passed over under skip", function()
      local job = start("skip", global)
      assert.are.equal(3, run(job, "task:table('rows'):get 'c'", 0))
      assert.are.equal(1, job:metric "neap_skipped_total")
      assert.are.equal(1, job:metric("neap_errors_total", { stage = "table" }))
    end)

    it("becomes one dead letter, at the start or later", function()
      local job = start("dead_letter", global)
      job:send("rows", nil, 4, { partition = 1 })
      job:advance(10000)
      local letters = job:output "dead"
      assert.are.same({ 2, 2, 4 }, { #letters, letters[1].value, letters[2].value })
      assert.are.same({ topic = "rows", partition = "1", offset = "0", stage = "table",
        message = "a table's records need keys" }, headers_of(letters[2]))
      job:assign { 1 }
      job:advance(10000)
      assert.are.same({}, job:output "dead")
    end)

    it("holds the tasks that read it until a reload changes the policy", function()
      local job = start("hold", global)
      local tasks = job:status().tasks
      assert.are.same({ "held", global and "held" or "running" }, { tasks[1].state, tasks[2].state })
      mentions(tasks[1].error, "offset 1")
      assert.is_true(job:reload())
      assert.are.equal("held", job:status().tasks[1].state)

      assert.is_true(job:reload(script.modules { job = ([[
        return neap.application { name = "spec", task = "task", inputs = { commands = { value = "string" } },
          tables = { rows = { topic = "rows", global = %s } },
          config = { ["task.on.error"] = "skip" } }]]):format(global) }))
      assert.are.equal(3, run(job, "task:table('rows'):get 'c'", 0))
    end)
  end)
end

describe("a table's dead letter", function()
  after_each(script.close_all)

  it("is also sent for a key that is too long, or is no integer", function()
    local job = start("dead_letter", false, { key = "integer", rows = {
      { raw_key = ("k"):rep(481), value = 1, partition = 0 }, { raw_key = "abc", value = 2, partition = 0 } } })
    local letters = job:output "dead"
    mentions(headers_of(letters[1]).message, "481 bytes")
    mentions(headers_of(letters[2]).message, "an integer has 8")
  end)

  it("is sent by another task if the first leaves before a checkpoint has covered it", function()
    local job = start("dead_letter", true, { config = { ["task.commit.ms"] = -1 } })
    assert.are.equal(1, #job:output "dead")
    job:assign { 1 }
    assert.are.equal(1, #job:output "dead")
  end)

  it("is not sent again if the first task's last checkpoint covers it", function()
    local job = start("dead_letter", true, { config = { ["job.guarantee"] = "exactly_once" } })
    job:assign { 1 }
    job:advance(10000)
    assert.are.equal(1, #job:output "dead")
  end)
end)

describe("a dead letter that is too large", function()
  after_each(script.close_all)

  it("leaves out the value, and then the headers or the key if it must", function()
    local job, huge = start("dead_letter", false, { rows = {} }), ("("):rep(1 << 20)
    local small = { { name = "trace", value = "1" } }
    job:send("commands", "k", huge, { headers = small, partition = 0 })
    job:send("commands", "k", "(", { headers = { { name = "trace", value = huge } }, partition = 0 })
    job:send("commands", huge, "(", { headers = small, partition = 0 })
    local found = {}
    for _, letter in ipairs(job:output "dead") do
      local headers = headers_of(letter)
      found[headers.offset + 1] = { headers.omitted, letter.key, headers.trace, letter.raw_value }
    end
    assert.are.same({ { "value", "k", "1" }, { "value,headers", "k" }, { "value,key", nil, "1" } }, found)
  end)
end)
