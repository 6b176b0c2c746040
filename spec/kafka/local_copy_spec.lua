local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local local_copy = require "spec.support.local_copy"

after_each(command.clean_up)

local function copy_of(job, task)
  return ("%s/%s/0/task-%d.mdb"):format(job.state, job.group, task)
end

describe("a local copy whose bytes have changed, with its size and times kept", function()
  local APPEND = [[
    local Task = {}
    function Task:init(context) self.texts = context.task:store "texts" end
    function Task:process(envelope, collector)
      local text = (self.texts:get(envelope.key) or "value:") .. envelope.value
      self.texts:put(envelope.key, text)
      collector:send("output", envelope.key, text)
    end
    return Task]]

  it("is found out when it is read, and rebuilt from the changelog", function()
    local job = kafka.job { task = APPEND, stores = { texts = {} }, outputs = { output = { value = "string" } },
      config = { ["task.on.error"] = "skip" } }
    local function append(digit)
      job:produce("input", { "the-key\t" .. digit })
      return job:finish().stderr
    end
    append(1)
    local_copy.corrupt(copy_of(job, 0), "value:1", "value:9")
    assert.matches("is damaged.*rebuilt", append(2))
    local_copy.corrupt(copy_of(job, 0), "the-key", "the-kez")
    assert.matches("is damaged.*rebuilt", append(3))
    command.remove(job.state)
    append(4)
    assert.are.same({ "value:1", "value:12", "value:123", "value:1234" }, job:values "output")
  end)
end)

describe("a long rewrite of one task's local copy", function()
  -- Task 0 fills its store. As task 1 starts, it acts on whether the other's new file is being written.
  local TASK = [[
    local Task = {}
    function Task:init(context)
      self.rows, self.config = context.task:store "rows", context.job.config
      if context.task.model.name == "Partition 0" then
        local count = 0
        for key, value in self.rows:all() do count = count + (value == key:rep(100) and 1 or 0) end
        return print("rows " .. count)
      end
      context.task.scheduler:schedule("look", 0, function(collector, coordinator)
        local draft <close> = io.open(self.config:get "app.draft")
        if not draft then return end
        collector:send("output", nil, "during the rewrite")
        local signal = self.config:get("app.signal", "")
        if signal ~= "" then os.execute("kill -" .. signal .. " $PPID") end
      end)
    end
    function Task:process(envelope)
      for i = 1, envelope.value do self.rows:put("k" .. i, ("k" .. i):rep(100)) end
    end
    return Task]]

  it("does not hold up the other task, and loses nothing to a stop or a kill", function()
    local job = kafka.job { task = TASK, partitions = 2, stores = { rows = {} },
      outputs = { output = { value = "string" } } }
    local draft = copy_of(job, 0) .. ".new"
    job:produce("input", { "20000" }, { "-p", 0 })
    job:finish { ["app.draft"] = draft }
    command.remove(copy_of(job, 0) .. ".seal")
    local before = command.read(copy_of(job, 0))

    local stopped = job:run { ["app.draft"] = draft, ["app.signal"] = "TERM" }
    assert.are.equal(0, stopped.status, stopped.stderr)
    assert.are.same({ "during the rewrite" }, job:values "output")
    assert.is_nil(stopped.stderr:find "rows %d")
    assert.is_false(command.exists(draft))

    assert.are.equal(128 + 9, job:run { ["app.draft"] = draft, ["app.signal"] = "KILL" }.status)
    assert.is_true(command.exists(draft))
    assert.is_true(before == command.read(copy_of(job, 0)))

    local log = job:finish { ["app.draft"] = draft }.stderr
    assert.matches("rows 20000", log)
    assert.is_nil(log:find "restored")
    assert.is_false(command.exists(draft))
  end)
end)
