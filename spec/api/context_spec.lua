local script = require "spec.support.script"
local run, refusal, mentions = script.run, script.refusal, script.mentions

describe("a Context", function()
  after_each(script.close_all)

  it("is a userdata that names the job and its instance", function()
    local ask = "{ type(context), context.job.name, context.job.id }"
    assert.are.same({ "userdata", "spec", "1" }, run(script.start(), ask))
    assert.are.same({ "userdata", "spec", "blue" }, run(script.start { config = { ["job.id"] = "blue" } }, ask))
  end)

  it("cannot be changed at any level", function()
    local job = script.start()
    for _, path in ipairs {
      "context.job", "context.extra", "context.job.name", "context.job.config.get", "context.container.model",
      "context.container.model.tasks", "context.container.metrics.counter", "task.model", "task.model.name",
      "task.scheduler.schedule", "collector.send", "coordinator.commit", "envelope.value",
    } do
      mentions(refusal(job, path .. " = 1"), "command.lua:1:", "read-only")
    end
    run(job, "task.model.stream_partitions[1].partition = 9; context.container.model.tasks.more = 1")
    assert.are.same({ 0 },
      run(job, "{ task.model.stream_partitions[1].partition, context.container.model.tasks.more }"))
    assert.are.equal("string", run(job, "type(getmetatable(context))"))
  end)

  it("suggests the nearest name for a field that it lacks", function()
    local job = script.start()
    mentions(refusal(job, "return context.tsak"), "no field 'tsak'", "did you mean 'task'")
    mentions(refusal(job, "return task.stores"), "did you mean 'store'")
  end)

  it("explains a method that is called with a dot", function()
    mentions(refusal(script.start(), "task.store 'totals'"), "call it with ':'")
  end)

  it("has one job and container part for all tasks, and a task part for each", function()
    local job = script.start { partitions = 2 }
    run(job, "FIRST = context", 0)
    assert.are.same({ true, true, false, true }, run(job, [[{ FIRST.job == context.job,
      FIRST.container == context.container, FIRST.task == task, task.scheduler == task.scheduler }]], 1))
  end)

  it("raises for an application context that no factory made", function()
    local job = script.start()
    mentions(refusal(job, "return context.application_container"), "container_context")
    mentions(refusal(job, "return context.application_task"), "task_context")
  end)

  describe("models", function()
    local function start()
      return script.start {
        job = { inputs = { commands = { value = "string" }, clicks = { topic = "raw-clicks" } } },
        partitions = { commands = 3, ["raw-clicks"] = 2 },
        config = { ["processor.id"] = "box-7" },
      }
    end

    it("give a task its name, its changelog partition and partition N of every input that has one", function()
      local job = start()
      local ask = "{ task.model.name, task.model.changelog_partition, task.model.stream_partitions }"
      assert.are.same({ "Partition 1", 1, {
        { stream = "clicks", topic = "raw-clicks", partition = 1 },
        { stream = "commands", topic = "commands", partition = 1 },
      } }, run(job, ask, 1))
      assert.are.same({ "Partition 2", 2, { { stream = "commands", topic = "commands", partition = 2 } } },
        run(job, ask, 2))
    end)

    it("give the container's id, and its tasks as assigned now", function()
      local job = start()
      local ask = [[
        local found = {}
        for name, model in pairs(context.container.model.tasks) do
          found[name] = { model.name, model.changelog_partition, #model.stream_partitions }
        end
        return found
      ]]
      assert.are.equal("box-7", run(job, "context.container.model.processor_id"))
      assert.are.same({
        ["Partition 0"] = { "Partition 0", 0, 2 },
        ["Partition 1"] = { "Partition 1", 1, 2 },
        ["Partition 2"] = { "Partition 2", 2, 1 },
      }, run(job, ask))
      job:assign { 2 }
      assert.are.same({ ["Partition 2"] = { "Partition 2", 2, 1 } }, run(job, ask, 2))
    end)

    it("count an input's partitions", function()
      local job = start()
      assert.are.equal(2, run(job, "context.container.model:partition_count 'clicks'"))
      mentions(refusal(job, "context.container.model:partition_count 'x'"), "unknown input 'x'", "'clicks', 'commands'")
    end)
  end)

  describe("config", function()
    local job
    before_each(function()
      job = script.start {
        job = { config = {
          ["app.name"] = "from the file", ["app.size"] = 10, ["app.big"] = 1e6, ["app.ratio"] = 0.25,
          ["app.on"] = true, ["app.off"] = "FALSE", ["app.list"] = { "a", "b" }, ["app.spaced"] = " x , y,,z ",
          ["app.empty"] = "", ["app.db.host"] = "db1", ["app.db.port"] = 5432, ["app.huge"] = "9223372036854775809",
        } },
        config = { ["app.name"] = "overridden" },
      }
      run(job, "config = context.job.config")
    end)

    it("gives text, with overrides and Neap's own defaults applied", function()
      assert.are.same({ "overridden", "10", "5000" },
        run(job, "{ config:get 'app.name', config:get 'app.size', config:get 'task.commit.ms' }"))
    end)

    it("converts values", function()
      assert.are.same({ 10, "integer", 1000000, 0.25, true, false }, run(job, [[{
        config:get_integer 'app.size', math.type(config:get_integer 'app.big'), config:get_integer 'app.big',
        config:get_number 'app.ratio', config:get_boolean 'app.on', config:get_boolean('app.off', true) }]]))
      assert.are.same({ { "a", "b" }, { "x", "y", "", "z" }, {} },
        run(job, "{ config:get_list 'app.list', config:get_list 'app.spaced', config:get_list 'app.empty' }"))
    end)

    it("gives the default, or nil, for a key that is not set", function()
      for _, getter in ipairs { "get", "get_integer", "get_number", "get_boolean", "get_list" } do
        assert.is_true(run(job, ("config:%s 'app.none' == nil"):format(getter)))
        assert.are.equal(7, run(job, ("config:%s('app.none', 7)"):format(getter)))
      end
    end)

    it("names the key whose value is of another type", function()
      mentions(refusal(job, "config:get_integer 'app.ratio'"), "'app.ratio' must be an integer", "0.25")
      mentions(refusal(job, "config:get_integer 'app.huge'"), "'app.huge' must be an integer")
      mentions(refusal(job, "config:get_number 'app.name'"), "'app.name' must be a number")
      mentions(refusal(job, "config:get_boolean 'app.size'"), "'app.size' must be true or false")
    end)

    it("gives a subset as a table without the prefix, which has the same methods", function()
      assert.are.same({ host = "db1", port = "5432" }, run(job, "config:subset 'app.db.'"))
      assert.are.same({ 5432, "none" }, run(job, [[
        local db = config:subset("app."):subset "db."
        return { db:get_integer "port", db:get("user", "none") }
      ]]))
    end)
  end)

  describe("metrics", function()
    it("count, gauge and observe", function()
      local job = script.start()
      assert.are.same({ 3.5, -2, 12, 2 }, run(job, [[
        local counter, gauge = task.metrics:counter "seen", task.metrics:gauge "depth"
        local histogram = task.metrics:histogram "size"
        counter:inc(); counter:inc(2.5); gauge:set(9); gauge:set(-2); histogram:observe(5); histogram:observe(7)
        return { counter:value(), gauge:value(), histogram:value(), histogram:count() }
      ]]))
      assert.are.equal(3.5, job:metric "seen")
    end)

    it("are the same for the same name and labels", function()
      assert.are.same({ true, false, false }, run(script.start(), [[
        local function counter(labels) return task.metrics:counter("seen", labels) end
        local first = counter { page = "home", code = 200, bot = false }
        return { first == counter { bot = "false", code = "200", page = "home" }, first == counter { page = "home" },
                 first == counter() }
      ]]))
    end)

    it("are each task's own in its registry, and shared in the container's", function()
      local job = script.start { partitions = 2 }
      local count = [[
        local own, shared = task.metrics:counter "own", context.container.metrics:counter "shared"
        own:inc(); shared:inc()
        return { own:value(), shared:value() }
      ]]
      run(job, count, 0)
      run(job, count, 0)
      assert.are.same({ 1, 3 }, run(job, count, 1))
      assert.are.equal(2, job:metric("own", { task = "Partition 0" }))
    end)

    it("refuse what would spoil them", function()
      local job = script.start()
      run(job, "counter = task.metrics:counter 'seen'")
      mentions(refusal(job, "counter:inc(-1)"), "use a gauge")
      mentions(refusal(job, "counter:inc(0/0)"), "finite")
      mentions(refusal(job, "task.metrics:histogram('size'):observe(0/0)"), "finite")
      mentions(refusal(job, "task.metrics:gauge 'seen'"), "seen")
      mentions(refusal(job, "task.metrics:counter('seen', { 'home' })"), "labels map names")
      mentions(refusal(job, "task.metrics:counter('seen', { task = 'mine' })"), "sets the label 'task' itself")
      mentions(refusal(job, "local l = {} for i = 1, 99 do l['l' .. i] = i end task.metrics:counter('seen', l)"),
        "at most 16 labels")
      assert.are.equal(0, job:metric "seen")
    end)
  end)

  describe("set_starting_offset", function()
    local TASK = [[
      local Task = {}
      function Task:init(context)
        self.task, self.input = context.task, context.task.model.stream_partitions[1]
        local start = context.job.config:get "app.start"
        if start then note(self.task:set_starting_offset(self.input, math.tointeger(start) or start)) end
      end
      function Task:process(envelope)
        note(envelope.offset)
        LATE = select(2, pcall(self.task.set_starting_offset, self.task, self.input, 0))
      end
      return Task
    ]]
    local function start(offset)
      return script.start {
        modules = { task = TASK },
        config = { ["app.start"] = offset },
        records = { commands = { { value = "" }, { value = "", offset = 5 }, { value = "", offset = 7 } } },
      }
    end

    it("starts at that offset, inclusive", function()
      assert.are.same({ true, 5, 7 }, script.notes(start(5)))
      assert.are.same({ true, 7 }, script.notes(start(6)))
    end)

    it("can pass over all that is there", function()
      local job = start "upcoming"
      job:send("commands", nil, "")
      assert.are.same({ true, 8 }, script.notes(job))
    end)

    it("wins over a checkpoint, with a warning", function()
      local job = start()
      job:restart { config = { ["app.start"] = "oldest" } }
      assert.are.same({ true, 0, 5, 7 }, script.notes(job))
      mentions(script.log(job), "warn: ")
    end)

    it("raises once the task has had a message", function()
      mentions(start():eval "LATE", "first message")
    end)

    it("does nothing during a reload, and says so", function()
      local job = start(7)
      assert.is_true(job:reload())
      assert.are.same({ false }, script.notes(job))
    end)

    it("refuses another task's partition, and what is no offset", function()
      local job = script.start { partitions = 2 }
      mentions(refusal(job, "task:set_starting_offset({ stream = 'commands', partition = 1 }, 0)"),
        "'Partition 0' does not read partition 1 of 'commands'")
      mentions(refusal(job, "task:set_starting_offset(task.model.stream_partitions[1], -1)"), "an integer from 0")
      mentions(refusal(job, "task:set_starting_offset('commands', 0)"), "model.stream_partitions")
    end)
  end)
end)
