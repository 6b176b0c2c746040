-- Starts batch tasks whose methods are given as text. Put `after_each(batch.clean_up)` in each spec file.
local command = require "spec.support.command"
local testing = require "neap.testing"

local batch = {}

local paths = {} -- Of each job's notes.

local JOB = [[
return require("neap").application {
  name = "batch", task = "task", inputs = %s, outputs = { out = {}, dead = {} }, %s
}]]

-- Unlike a send, a note outlives a call that is undone, and a crash.
local PRELUDE = [[
local neap = require "neap"
local Task, path = {}, nil
local function note(text)
  local file <close> = assert(io.open(path, "a"))
  file:write(text, "\n")
end
local function show(records)
  local values = {}
  for i, record in ipairs(records) do values[i] = tostring(record.value) end
  return table.concat(values, " ")
end
function Task:init(context)
  path, self.context = context.job.config:get "app.notes", context
  if Task.start then self:start(context) end
end
]]

function batch.source(methods)
  return PRELUDE .. methods .. "\nreturn Task"
end

-- `options.inputs` and `.declare` go into the descriptor, `.modules` are further ones, and the rest is for `start`.
function batch.start(methods, options)
  options = options or {}
  local path, config = command.write(command.folder() .. "/notes", ""), {}
  local modules = { job = JOB:format(options.inputs or "{ a = {} }", options.declare or "") }
  modules.task, config["app.notes"] = batch.source(methods), path
  for name, source in pairs(options.modules or {}) do modules[name] = source end
  for key, value in pairs(options.config or {}) do config[key] = value end
  local job = testing.start("job.lua",
    { modules = modules, partitions = options.partitions, config = config, records = options.records })
  paths[job] = path
  return job
end

-- Takes what the task has noted since the last time.
function batch.notes(job)
  local notes = command.lines(command.read(paths[job]))
  command.write(paths[job], "")
  return notes
end

-- A record for each value. The text "?" stands for bytes that are not JSON.
function batch.records(values, partition)
  local records = {}
  for i, value in ipairs(values) do
    records[i] = { value = value, raw_value = value == "?" or nil, partition = partition }
  end
  return records
end

function batch.clean_up()
  for job in pairs(paths) do job:close() end
  paths = {}
  command.clean_up()
end

return batch
