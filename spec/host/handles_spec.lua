local script = require "spec.support.script"
local run, mentions = script.run, script.mentions

-- For each kind of handle that belongs to a task: how to get it, and every way to use it.
local HANDLES = {
  context = { "context", ".job", ".container", ".task", ".application_container", ".application_task" },
  ["task context"] = { "task", ".model", ".metrics", ".scheduler", ":store 'totals'", ":table 'fed'",
    ":set_starting_offset({ stream = 'commands' }, 0)" },
  ["task model"] = { "task.model", ".name", ".stream_partitions", ".changelog_partition" },
  ["metrics registry"] = { "task.metrics", ":counter 'c'", ":gauge 'g'", ":histogram 'h'" },
  counter = { "task.metrics:counter 'c'", ":inc()", ":value()" },
  gauge = { "task.metrics:gauge 'g'", ":set(1)", ":value()" },
  histogram = { "task.metrics:histogram 'h'", ":observe(1)", ":value()", ":count()" },
  scheduler = { "task.scheduler", ":schedule('a', 1, print)", ":delete 'a'" },
  collector = { "collector", ":send('out', nil, 1)", ":forward('out', envelope)" },
  coordinator = { "coordinator", ":commit(neap.CURRENT_TASK)", ":shutdown(neap.CURRENT_TASK)", ":flush_producers()",
    ":flush_state()", ":is_caught_up()", ":end_input 'commands'" },
  store = { "task:store 'totals'", ":get 'a'", ":put('a', 1)", ":delete 'a'", ":range()", ":prefix 'a'", ":all()" },
  iterator = { "task:store('totals'):all()", "()" },
  ["fed table"] = { "task:table 'fed'", ":get 'a'", ":all()" },
  ["global table"] = { "task:table 'global'", ":get 'a'", ":all()" },
  ["remote table"] = { "task:table 'remote'", ":get 'a'" },
}

local function start()
  return script.start {
    partitions = 2,
    job = {
      stores = { totals = {} },
      tables = { fed = { topic = "fed" }, global = { topic = "global", global = true }, remote = { module = "crm" } },
    },
    modules = { crm = "return { get = function() return 1 end }" },
  }
end

describe("a handle", function()
  after_each(script.close_all)

  for name, uses in pairs(HANDLES) do
    it("to a " .. name .. " raises once its task has ended, even if that partition comes back", function()
      local job = start()
      run(job, "KEPT = " .. uses[1], 1)
      for partition, assignment in ipairs { { 0 }, { 0, 1 } } do
        job:assign(assignment)
        job:eval "collectgarbage()"
        for i = 2, #uses do
          mentions(script.refusal(job, "local _ = KEPT" .. uses[i], partition - 1), "command.lua:1:", "has ended")
        end
      end
    end)
  end

  it("refuses every other value as its self", function()
    local job = start()
    local handles = {}
    for name, uses in pairs(HANDLES) do handles[#handles + 1] = ("[%q] = %s"):format(name, uses[1]) end
    assert.are.same({ "counter" }, run(job, ([[
      local accepted = {}
      local values = { %s, envelope = envelope, file = io.stderr, null = neap.json.null, retry = neap.retry(1), 1, {} }
      for name, value in pairs(values) do
        if pcall(values.counter.inc, value) then accepted[#accepted + 1] = name end
      end
      return accepted
    ]]):format(table.concat(handles, ", "))))
  end)

  it("of the container goes on working when the task that found it has ended", function()
    local job = start()
    run(job, [[
      local container = context.container
      KEPT = { job = context.job, config = context.job.config, container = container, model = container.model,
               metrics = container.metrics, counter = container.metrics:counter "c",
               task_model = container.model.tasks["Partition 1"], retry = neap.retry(3) }
    ]], 1)
    job:assign { 0 }
    local use = [[
      collectgarbage()
      KEPT.counter:inc()
      return { KEPT.job.name, KEPT.config:get "job.id", KEPT.container.model == KEPT.model, KEPT.task_model.name,
               KEPT.model.tasks["Partition 1"] == nil, KEPT.metrics:counter "c" == KEPT.counter, KEPT.retry.delay_ms }
    ]]
    assert.are.same({ "spec", "1", true, "Partition 1", true, true, 3 }, run(job, use))
    job:stop()
    assert.are.same({ "spec", "1", true, "Partition 1", true, true, 3 }, job:eval(use))
  end)

  it("does not keep the rest of an ended task alive", function()
    local job = start()
    run(job, "KEPT, WEAK = collector, setmetatable({ self }, { __mode = 'v' })", 1)
    assert.is_true(job:eval "collectgarbage(); return WEAK[1] ~= nil")
    job:assign { 0 }
    assert.is_true(job:eval "collectgarbage(); return WEAK[1] == nil")
  end)

  it("is refused in a finalizer, which can run in the middle of another use", function()
    local job = start()
    run(job, [[
      local store = task:store "totals"
      setmetatable({}, { __gc = function()
        note(select(2, pcall(store.get, store, "a")))
        collector:send("out", nil, 1)
      end })
      collectgarbage()
    ]])
    mentions(script.notes(job)[1], "a store cannot be used in a __gc finalizer")
    mentions(script.log(job), "warn: ", "a collector cannot be used in a __gc finalizer")
    assert.are.same({}, job:output "out")
  end)

  it("does no harm in a finalizer that runs as the state is closed", function()
    for _, ending in ipairs { "crash", "reload", "close" } do
      local job = start()
      local uses = {}
      for _, handle in pairs(HANDLES) do
        for i = 2, #handle do
          uses[#uses + 1] = ("do local h = %s; uses[#uses + 1] = function() return h%s end end")
            :format(handle[1], handle[i])
        end
      end
      local witness = os.tmpname()
      run(job, ([[
        local uses, refused, job, model = {}, 0, context.job, context.container.model
        %s
        LAST = setmetatable({}, { __gc = function()
          for _, use in ipairs(uses) do refused = refused + (pcall(use) and 0 or 1) end
          pcall(function() return model.tasks, model.processor_id end)
          local file <close> = io.open(%q, "w")
          file:write(refused, " ", job.name, " ", job.config:get "job.id", " ", envelope.stream)
        end })
      ]]):format(table.concat(uses, "\n"), witness))
      job[ending](job)
      job:close()
      local file <close> = assert(io.open(witness))
      os.remove(witness)
      assert.are.equal(#uses .. " spec 1 commands", file:read "a")
    end
  end)
end)
