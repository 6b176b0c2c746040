-- What a chaos run prints, and the logs that it keeps.
local command = require "spec.support.command"

local report = { INTERRUPTED = "interrupted" }

local sources = {}

-- Each line has the time, in UTC as in the containers' logs.
function report.say(format, ...)
  io.write(os.date "!%H:%M:%S ", format:format(...), "\n"):flush()
end

-- Adds a file to the log `name`.
function report.add_log(name, path)
  sources[#sources + 1] = { name = name, path = path }
end

function report.keep_logs(folder)
  for _, source in ipairs(sources) do command.remove(("%s/%s.log"):format(folder, source.name)) end
  for _, source in ipairs(sources) do
    command.append(("%s/%s.log"):format(folder, source.name), command.read(source.path) or "")
  end
  report.say("the logs are in %s", folder)
end

return report
