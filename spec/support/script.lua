-- Small jobs whose code stands in the spec itself. Put `after_each(script.close_all)` in each spec file.
--
-- Every module can use `neap`, and `note(value)`, which adds to a list that outlives any undo.
local json = require("neap").json
local testing = require "neap.testing"

local script = {}

-- It shares the module's first line, so that line numbers are those of the text in the spec.
local PRELUDE = 'local neap, note = require "neap", require("notes").add; '

local NOTES = [[
  local notes = { list = {} }
  function notes.add(value) notes.list[#notes.list + 1] = value end
  return notes
]]

-- Runs each message's value as Lua code, as `process` would.
local PUPPET = [[local Task = {}
  function Task:init(context) self.context = context end
  function Task:process(envelope, collector, coordinator)
    local names = { neap = neap, note = note, self = self, context = self.context, task = self.context.task,
                    envelope = envelope, collector = collector, coordinator = coordinator }
    local source, env = envelope.raw_value, setmetatable(names, { __index = _G, __newindex = _G })
    RESULT = (load("return " .. source, "@command.lua", "t", env) or assert(load(source, "@command.lua", "t", env)))()
  end
  %s
  return Task
]]

local jobs = {}

local function merged(base, changes)
  for name, value in pairs(changes or {}) do base[name] = value end
  return base
end

function script.modules(sources)
  local modules = {}
  for name, source in pairs(sources or {}) do modules[name] = PRELUDE .. source end
  return modules
end

-- `options` has those of testing.start, and:
--   job      fields of the descriptor, over one with the input `commands` and the output `out`
--   files    the texts of schemas, by their paths
--   methods  more methods for the default task, which runs what script.run sends it
-- A module named `task` replaces that task.
function script.start(options)
  options = merged({}, options)
  local descriptor = merged({
    name = "spec", task = "task", inputs = { commands = { value = "string" } }, outputs = { out = {} },
  }, options.job)
  options.modules = script.modules(merged({
    job = ("return neap.application(neap.json.decode(%q))"):format(json.encode(descriptor)),
    task = PUPPET:format(options.methods or ""),
  }, options.modules))
  options.modules.notes = NOTES
  merged(options.modules, options.files)
  options.job, options.methods, options.files = nil, nil, nil
  jobs[#jobs + 1] = testing.start("job.lua", options)
  return jobs[#jobs]
end

-- Has the default task run an expression or a chunk, and returns its result. The code is "command.lua" in errors.
function script.run(job, source, partition)
  job:eval "RESULT = nil"
  job:send("commands", nil, source, { partition = partition })
  return job:eval "RESULT"
end

-- The error that the code raises in the default task, which catches it.
function script.refusal(job, source, partition)
  local problem = script.run(job, ("select(2, pcall(function() %s end))"):format(source), partition)
  return problem or error("it did not raise: " .. source, 2)
end

-- The error that a call of the spec's own raises.
function script.failure(call, ...)
  local succeeded, problem = pcall(call, ...)
  return not succeeded and problem or error("it did not raise", 2)
end

-- Takes what was noted so far.
function script.notes(job)
  return job:eval [[
    local notes = require "notes"
    local list = notes.list
    notes.list = {}
    return list
  ]]
end

-- Takes an output's records, and returns one field of each: by default, the value.
function script.sent(job, stream, field)
  local values = {}
  for i, record in ipairs(job:output(stream or "out")) do values[i] = record[field or "value"] end
  return values
end

-- Records for send_all, from their values.
function script.records(values, partition)
  local records = {}
  for i, value in ipairs(values) do records[i] = { value = value, partition = partition } end
  return records
end

function script.log(job)
  return table.concat(job:log(), "\n")
end

-- Asserts that `text` holds each of the other arguments, which are no patterns.
function script.mentions(text, ...)
  for _, part in ipairs { ... } do
    if not tostring(text):find(part, 1, true) then error(("expected %q in:\n%s"):format(part, text), 2) end
  end
end

function script.close_all()
  for _, job in ipairs(jobs) do job:close() end
  jobs = {}
end

return script
