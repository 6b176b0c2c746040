local script = require "spec.support.script"
local mentions = script.mentions

-- Each step is noted, and raises if the config lists it. A task's steps end in its partition.
local MODULES = {
  step = [[
    return function(job, name, task)
      name = task and name .. " " .. task.model.changelog_partition or name
      note(name)
      for _, failing in ipairs(job.config:get_list("app.failing", {})) do
        if failing == name then error(name .. " broke") end
      end
    end
  ]],
  shared = [[
    local step = require "step"
    return { create = function(job, container)
      step(job, "create shared")
      return {
        container = container, assigned = container.model.tasks["Partition 0"] ~= nil,
        start = function() step(job, "start shared") end,
        stop = function() step(job, "stop shared") end,
      }
    end }
  ]],
  own = [[
    local step = require "step"
    return { create = function(job, container, task, shared)
      step(job, "create own", task)
      local own = { job = job, container = container, task = task, shared = shared }
      function own:start() step(self.job, "start own", task) end
      function own:stop() step(self.job, "stop own", task) end
      return own
    end }
  ]],
  task = [[
    local step = require "step"
    local Task = {}
    function Task:init(context)
      self.context, CONTEXT = context, context
      step(context.job, "init", context.task)
    end
    for _, name in ipairs { "process", "flush", "pre_commit", "close" } do
      Task[name] = function(self) step(self.context.job, name, self.context.task) end
    end
    return Task
  ]],
}

local function start(partitions)
  return script.start {
    job = { container_context = "shared", task_context = "own" }, modules = MODULES, partitions = partitions,
  }
end

local function steps(job)
  return table.concat(script.notes(job), ", ")
end

-- Runs one message through a task and stops, with some steps raising. Returns the job and its error.
local function run_failing(failing)
  local job = start()
  job:stop()
  job:send("commands", nil, "")
  return job, script.failure(function()
    job:restart { config = { ["app.failing"] = failing } }
    job:stop()
  end)
end

local STARTED = "create shared, start shared, create own 0, init 0, start own 0"
local STOPPED = "flush 0, pre_commit 0, stop own 0, close 0, stop shared"

describe("a job's life", function()
  after_each(script.close_all)

  it("starts the container, then each task, and stops in reverse before the last checkpoint", function()
    local job = start()
    job:send("commands", nil, "")
    assert.is_nil(job:checkpoint "commands")
    job:stop()
    assert.are.equal(STARTED .. ", process 0, " .. STOPPED, steps(job))
    assert.are.equal(1, job:checkpoint "commands")
  end)

  it("starts the container context before any task, and stops it after all", function()
    local job = start(3)
    job:stop()
    local all = steps(job)
    assert.is_truthy(all:find "^create shared, start shared, .*, stop shared$", all)
    assert.are.equal(3, select(2, all:gsub("shared", "")))
    for partition = 0, 2 do
      local order = "create own N.*init N.*start own N.*flush N.*pre_commit N.*stop own N.*close N"
      assert.is_truthy(all:find((order:gsub("N", partition))), all)
    end
  end)

  it("gives factories the Context's own parts, and tasks what the factories created", function()
    assert.are.same({ true, true, true, true, true, true }, start():eval [[
      local own, shared = CONTEXT.application_task, CONTEXT.application_container
      return { own.job == CONTEXT.job, own.container == CONTEXT.container, own.task == CONTEXT.task,
               own.shared == shared, shared.container == CONTEXT.container, shared.assigned }
    ]])
  end)

  it("keeps the container context while tasks move away and back", function()
    local job = start(2)
    steps(job)
    job:assign { 0 }
    assert.are.equal("flush 1, pre_commit 1, stop own 1, close 1", steps(job))
    job:assign { 0, 1 }
    assert.are.equal("create own 1, init 1, start own 1", steps(job))
  end)

  it("runs no stop step in a crash", function()
    local job = start()
    job:send("commands", nil, "")
    job:crash()
    assert.is_nil(job:checkpoint "commands")
  end)

  it("takes any value from a factory, with or without start and stop", function()
    for source, kind in pairs { ["42"] = "number", ["nil"] = "nil", ["{ start = 5 }"] = "table",
      ["io.stderr"] = "userdata", ["job.config"] = "userdata", ["print"] = "function" } do
      local job = script.start {
        job = { container_context = "factory", task_context = "factory" },
        modules = { factory = ("return { create = function(job) return %s end }"):format(source) },
      }
      assert.are.same({ kind, kind },
        script.run(job, "{ type(context.application_container), type(context.application_task) }"))
      job:stop()
    end
  end)

  it("lets the descriptor's methods set the factories", function()
    local modules = { job = [[
      return neap.application { name = "spec", task = "task", inputs = { commands = {} } }
        :with_application_container_context_factory "shared"
        :with_application_task_context_factory "own"
    ]] }
    for name, source in pairs(MODULES) do modules[name] = source end
    assert.are.equal(STARTED, steps(script.start { modules = modules }))
  end)

  it("tries a task context factory again when it asks for a retry", function()
    local job = script.start {
      job = { task_context = "own" },
      modules = { own = [[
        return { create = function()
          if neap.now_ms() < 500 then error(neap.retry(500, "not yet")) end
          return "ready"
        end }
      ]] },
    }
    assert.is_nil(script.run(job, "context.application_task"))
    job:advance(500)
    assert.are.equal("ready", job:eval "RESULT")
  end)

  it("refuses a retry from close", function()
    local job = script.start { methods = "function Task:close() error(neap.retry(1, 'busy')) end" }
    mentions(script.failure(job.stop, job), "task.lua:9:", "neap.retry is not allowed", "busy")
  end)

  describe("when a step raises, stops in reverse what had started, and writes no checkpoint:", function()
    local running = STARTED .. ", process 0, "
    for _, case in ipairs {
      { "create shared", "create shared" },
      { "start shared", "create shared, start shared" },
      { "create own 0", "create shared, start shared, create own 0, stop shared" },
      { "init 0", "create shared, start shared, create own 0, init 0, stop shared" },
      { "start own 0", STARTED .. ", close 0, stop shared" },
      { "flush 0", running .. STOPPED },
      { "pre_commit 0", running .. STOPPED },
      { "stop own 0", running .. STOPPED },
      { "close 0", running .. STOPPED },
    } do
      it(case[1], function()
        local job, problem = run_failing(case[1])
        mentions(problem, "step.lua:5: " .. case[1] .. " broke", "stack traceback:")
        assert.are.equal(case[2], steps(job))
        assert.is_false(job:is_running())
        assert.are.equal(0, job:checkpoint "commands" or 0)
      end)
    end
  end)

  it("fails when the container context cannot stop, after the tasks' checkpoints", function()
    local job, problem = run_failing "stop shared"
    mentions(problem, "stop shared broke")
    assert.are.equal(1, job:checkpoint "commands")
  end)

  it("runs every remaining stop step, and reports the first error", function()
    local job, problem = run_failing "process 0, stop own 0, close 0, stop shared"
    mentions(problem, "process 0 broke")
    assert.is_nil(problem:find "close 0 broke")
    assert.are.equal(STARTED .. ", process 0, " .. STOPPED, steps(job))
  end)

  it("stops the tasks that had started when a later one's init raises", function()
    local job = start(2)
    mentions(script.failure(job.restart, job, { config = { ["app.failing"] = "init 1" } }), "init 1 broke")
    local all = steps(job)
    assert.is_truthy(all:find "stop own 0, close 0, stop shared$", all)
    assert.is_nil(all:find "close 1", all)
  end)
end)
