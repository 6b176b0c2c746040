local command = require "spec.support.command"
local fixture = require "spec.reload.fixture"

local ask, start, task = fixture.ask, fixture.start, fixture.task

after_each(command.clean_up)

local function assert_refused(job, modules, pattern)
  job:log()
  local reloaded, reason = job:reload(modules)
  assert.is_nil(reloaded)
  assert.matches(pattern, reason)
  assert.matches(pattern, table.concat(job:log(), "\n"))
  assert.matches(pattern, job:status().last_reload.error)
  assert.is_true(job:is_running())
end

describe("the old code runs on, never stopped,", function()
  local function changed(change)
    return { job = fixture.job(change) }
  end

  for _, case in ipairs {
    { "does not compile", { task = "return {\n  process = end" }, "task%.lua:2:" },
    { "is cut short", { task = task("v2"):sub(1, 200) }, "task%.lua:%d+:" },
    { "is empty", { task = "" }, "task" },
    { "has an empty job file", { job = "" }, "job" },
    { "raises as it loads", { task = "\nerror 'at the top'" }, "task%.lua:2: at the top" },
    { "needs a missing module", { task = "require 'absent'" }, "absent" },
    { "has no process", { task = "return {}" }, "process" },
    { "has a factory with no create", { own = "return {}" }, "create" },
    { "misspells a field", changed "job.outpts = {}", "outputs" },
    { "changes the name", changed "job.name = 'other'", "restart needed.*name" },
    { "adds an input", changed "job.inputs.more = {}", "restart needed.*more" },
    { "moves an input", changed "job.inputs.events.topic = 'moved'", "restart needed.*events" },
    { "changes a store", changed "job.stores.totals.value = 'json'", "restart needed.*totals" },
    { "adds a table", changed "job.tables = { names = { topic = 'names' } }", "restart needed.*names" },
    { "changes its topics' settings", changed "job.config['topic.segment.ms'] = 9", "restart needed.*topic%.segment" },
    { "changes the admin token", changed "job.config['admin.token'] = 'new-token'", "restart needed.*admin%.token" },
    { "changes Kafka's settings", changed "job.config['kafka.linger.ms'] = 9", "restart needed.*kafka%.linger%.ms" },
  } do
    it("when the new " .. case[1], function()
      local job <close>, steps = start(nil, command.folder() .. "/notes")
      ask(job)
      steps()
      assert_refused(job, case[2], case[3])
      assert.are.same({}, steps())
      assert.are.equal("v1 sees 2", ask(job))
    end)
  end

  it("when the new never finishes loading, or eats memory", function()
    local job <close> = start { config = { ["lua.memory.limit.mb"] = 8 } }
    assert_refused(job, { task = "local s = 'x' while true do s = s .. s end" }, "memory")
    job:restart { config = { ["task.callback.timeout.ms"] = 500 } }
    assert_refused(job, { task = "while true do end" }, "task%.lua:1:")
    assert.are.equal("v1 sees 1", ask(job))
  end)

  it("when the new renames a partition_by", function()
    local graph = [[return function(graph)
      graph:input("events"):partition_by(%q, function() return "all" end):send_to "out"
    end]]
    local job <close> = start { modules = {
      job = fixture.job "job.task, job.streams = nil, 'graph'",
      graph = graph:format "first",
    } }
    assert_refused(job, { graph = graph:format "second" }, "restart needed")
    job:send("events", "key", 5)
    assert.are.same({ 5 }, fixture.values(job))
  end)
end)

describe("the old code is started again, with its saved data,", function()
  local old = task("v1", {
    top = "got = {}",
    on_unload = "return self.id + 10",
    on_reload = "got[self.id + 1] = saved",
  })
  local scribble = [[self.totals:put("total", 99) self.totals:put("new", 1)
    context.task.scheduler:schedule("new", 0) ]]
  local second_fails = "if self.id == 1 then error 'on the second' end"

  for _, case in ipairs {
    { "init raises on the second task", { task = task("v2", { init = scribble .. second_fails }) }, "task%.lua:5: on" },
    { "on_reload raises", { task = task("v2", { init = scribble, on_reload = second_fails }) }, "on the second" },
    { "task context fails", { own = fixture.factory("task", "error 'no task'") }, "own%.lua:4: no task" },
    { "container context fails", { shared = fixture.factory("container", "error 'no'") }, "shared%.lua:4: no" },
  } do
    for _, guarantee in ipairs { "at_least_once", "exactly_once" } do
      it(("when the new %s, under %s"):format(case[1], guarantee), function()
        local job <close> =
          start { partitions = 2, config = { ["job.guarantee"] = guarantee }, modules = { task = old } }
        ask(job, "key", 0)
        local hash = job:status().code_hash
        assert_refused(job, case[2], case[3])

        assert.are.same({ 10, 11 }, job:eval "got")
        assert.are.equal(hash, job:status().code_hash)
        assert.are.equal("v1 sees 2", ask(job, "key", 0))
        assert.are.equal("v1 sees 1", ask(job, "key", 1))
        job:restart()
        assert.is_nil(job:store("totals", 0):get "new")
        assert.are.equal(2, job:store("totals", 0):get "total")
      end)
    end
  end

  it("after all that the new had started is stopped", function()
    local job <close>, steps = start({ partitions = 2 }, command.folder() .. "/notes")
    assert_refused(job, { task = task("v2", { init = second_fails }) }, "on the second")
    job:stop()
    local counts = {}
    for _, step in ipairs(steps()) do
      counts[step] = (counts[step] or 0) + 1
    end
    assert.are.same({ 3, 3 }, { counts["container start"], counts["container stop"] })
    assert.are.same({ 5, 5 }, { counts["task start"], counts["task stop"] })
    assert.are.equal(1, counts["v2 close 0"])
    assert.is_nil(counts["v2 close 1"])
  end)

  it("from the source that it was loaded from, though the file has changed", function()
    local folder = command.folder { ["job.lua"] = fixture.job "job.container_context, job.task_context = nil" }
    command.write(folder .. "/task.lua", task "v1")
    local job <close> = require("neap.testing").start(folder, {
      modules = { note = "return function() end", helper = "return 'sees'" },
    })
    command.write(folder .. "/task.lua", task("v2", { init = "error 'broken'" }))
    assert_refused(job, nil, "broken")
    assert.are.equal("v1 sees 1", ask(job))
  end)
end)

describe("old code that raises as it is unloaded", function()
  for _, case in ipairs {
    { "on_unload raises", { on_unload = "error 'cannot save'" }, "cannot save" },
    { "on_unload returns a function", { on_unload = "return { fn = print }" }, "value%.fn" },
  } do
    it("is logged and replaced all the same when " .. case[1], function()
      local job <close> = start { modules = { task = task("v1", case[2]) } }
      ask(job)
      assert.is_true(job:reload { task = task("v2", { on_reload = "kind = type(saved)" }) })
      assert.matches(case[3], table.concat(job:log(), "\n"))
      assert.are.equal("nil", job:eval "kind")
      assert.are.equal("v2 sees 2", ask(job))
    end)
  end
end)
