-- Jobs that wait, with a stand-in that keeps its requests. Put `after_each(script.close_all)` in each spec file.
local script = require "spec.support.script"

local fixture = {}

-- `get(path)` gives the reply's JSON. The path's `ms` is the stand-in's delay, and 50 if it has none.
local PRELUDE = [[local Task = {}; local function get(path) return neap.http.get("http://api/" .. path).json end; ]]
  .. [[function Task:init(context) self.context, self.store = context, context.task:store "s" end; ]]

function fixture.modules(methods)
  return { task = PRELUDE .. methods .. " return Task" }
end

-- `options` has those of script.start, and:
--   concurrency  task.max.concurrency
--   answer       function(path, request, count), which may give the stand-in's answer in place of the path as JSON
-- The job's `requests` are the paths so far, and its `times` when each was asked for.
function fixture.start(methods, options)
  options = options or {}
  local requests, times, job = {}, {}, nil
  local settings = {
    job = { inputs = { a = {} }, stores = { s = {} } },
    config = { ["task.max.concurrency"] = options.concurrency or 8 },
    modules = methods and fixture.modules(methods) or {},
    partitions = options.partitions,
    records = options.records,
    http = function(request)
      local path = request.url:match "^http://[^/]*/([^?]*)"
      table.insert(requests, path)
      table.insert(times, job and job:now_ms() or 0)
      local answer, reason
      if options.answer then answer, reason = options.answer(path, request, #requests) end
      if answer or reason then return answer, reason end
      return { json = path, delay_ms = tonumber(request.query.ms) or 50 }
    end,
  }
  for _, part in ipairs { "job", "config", "modules" } do
    for name, value in pairs(options[part] or {}) do settings[part][name] = value end
  end
  job = script.start(settings)
  job.requests, job.times = requests, times
  return job
end

-- Records whose keys are these, and whose values count from 1.
function fixture.keyed(keys)
  local records = {}
  for i, key in ipairs(keys) do records[i] = { key = key, value = i } end
  return records
end

-- As many records, each with a key of its own.
function fixture.distinct(count)
  local keys = {}
  for i = 1, count do keys[i] = "k" .. i end
  return fixture.keyed(keys)
end

function fixture.upto(count)
  local numbers = {}
  for i = 1, count do numbers[i] = i end
  return numbers
end

return fixture
