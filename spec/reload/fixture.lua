-- A counting job whose every module can be swapped, and which writes down each step of its life.
local testing = require "neap.testing"

local fixture = {}

local function fill(template, fields)
  return (template:gsub("%$([%a_]+)", function(name) return fields[name] or "" end))
end

-- `change` is Lua that edits the table `job`.
function fixture.job(change)
  return fill([[local job = {
    name = "reloaded", task = "task", container_context = "shared", task_context = "own",
    inputs = { events = {} }, outputs = { out = {} }, stores = { totals = {} }, config = {},
  }
  $change
  return require("neap").application(job)]], { change = change })
end

-- Each field of `parts` is Lua for the end of that method; `top` is for the module's first line.
function fixture.task(version, parts)
  return fill(([[local neap, note, Task = require "neap", require "note", {} $top
  function Task:init(context)
    self.context, self.totals, self.id = context, context.task:store "totals", context.task.model.changelog_partition
    note("VERSION init", self.id) $init
  end
  function Task:on_reload(saved) self.saved = saved note("VERSION on_reload", self.id) $on_reload end
  function Task:on_unload() note("VERSION on_unload", self.id) $on_unload end
  function Task:flush() note("VERSION flush", self.id) end
  function Task:close() note("VERSION close", self.id) $close end
  function Task:on_timer(key, collector) collector:send("out", key, "VERSION timer") end
  function Task:process(envelope, collector, coordinator)
    local total = (self.totals:get "total" or 0) + 1
    self.totals:put("total", total)
    collector:send("out", envelope.key, ("VERSION %s %d"):format(require "helper", total)) $process
  end
  return Task]]):gsub("VERSION", version), parts or {})
end

function fixture.factory(name, on_start)
  return fill([[local note = require "note"
  return { create = function()
    note "$name create"
    return { start = function() note "$name start" $on_start end, stop = function() note "$name stop" end }
  end }]], { name = name, on_start = on_start })
end

-- Returns the job, and a function that takes the steps noted so far. `notes` is a file for them.
function fixture.start(options, notes)
  options = options or {}
  local modules = {
    job = fixture.job(),
    task = fixture.task "v1",
    helper = "return 'sees'",
    shared = fixture.factory "container",
    own = fixture.factory "task",
    note = not notes and "return function() end" or ([[return function(...)
      local file <close> = assert(io.open(%q, "a"))
      file:write(table.concat({ ... }, " "), "\n")
    end]]):format(notes),
  }
  for name, source in pairs(options.modules or {}) do
    modules[name] = source
  end
  options.modules = modules

  local function steps()
    local list = {}
    for line in io.lines(notes) do
      list[#list + 1] = line
    end
    assert(io.open(notes, "w")):close()
    return list
  end
  return testing.start("job.lua", options), steps
end

function fixture.values(job, stream)
  local values = {}
  for index, record in ipairs(job:output(stream or "out")) do
    values[index] = record.value
  end
  return values
end

-- Sends one record, and gives the values that came out.
function fixture.ask(job, key, partition)
  job:send("events", key or "key", true, { partition = partition or 0 })
  return table.concat(fixture.values(job), ", ")
end

return fixture
