-- Runs the `neap` command, and other programs, from specs. Put `after_each(command.clean_up)` in each spec file:
-- it kills and reaps what is still running, and removes the temporary folders.
local uv = require "luv"

local command = {}

local TIMEOUT_MS = 60000 -- Only a failing spec waits this long.
local LOOK_EVERY_MS = 5

command.neap = os.getenv "NEAP" or uv.exepath()

local processes, folders = {}, {}

-- Files

function command.exists(path)
  return uv.fs_lstat(path) ~= nil
end

-- The file's contents, or nil if there is no such file.
function command.read(path)
  local file <close> = io.open(path, "rb")
  return file and file:read "a"
end

function command.make_folder(path)
  if uv.fs_stat(path) then return end
  command.make_folder(path:match "^(.+)/" or ".")
  assert(uv.fs_mkdir(path, tonumber("755", 8)))
end

local function store(path, text, mode)
  command.make_folder(path:match "^(.+)/" or ".")
  local file <close> = assert(io.open(path, mode))
  assert(file:write(text))
  return path
end

-- These make any missing folders, and return the path.
function command.write(path, text) return store(path, text, "wb") end
function command.append(path, text) return store(path, text, "ab") end

-- Saves as editors do: to another name, and then by rename.
function command.replace(path, text)
  assert(os.rename(command.write(path .. ".new", text), path))
  return path
end

function command.remove(path)
  local stat = uv.fs_lstat(path)
  if not stat then return end
  if stat.type == "directory" then
    local entries = assert(uv.fs_scandir(path))
    for name in uv.fs_scandir_next, entries do command.remove(path .. "/" .. name) end
  end
  assert(os.remove(path))
end

-- A temporary folder's absolute path. `files` maps relative paths to their contents.
function command.folder(files)
  local folder = assert(uv.fs_realpath(assert(uv.fs_mkdtemp(uv.os_tmpdir() .. "/neap-spec-XXXXXX"))))
  folders[#folders + 1] = folder
  for name, text in pairs(files or {}) do command.write(folder .. "/" .. name, text) end
  return folder
end

-- The lines of `text` that are complete.
function command.lines(text)
  local lines = {}
  for line in (text or ""):gmatch "([^\n]*)\n" do lines[#lines + 1] = line end
  return lines
end

-- Each complete line of `text`, decoded as JSON.
function command.records(text)
  local records = command.lines(text)
  for i, line in ipairs(records) do records[i] = require("neap").json.decode(line) end
  return records
end

-- Time

function command.now_ms()
  return uv.hrtime() / 1e6
end

function command.sleep(ms)
  uv.run "nowait"
  uv.sleep(ms)
  uv.run "nowait"
end

-- Returns the first true result of `condition`. `what`, text or a function giving it, goes into the failure.
function command.wait_until(condition, what, timeout_ms)
  local deadline_ms = command.now_ms() + (timeout_ms or TIMEOUT_MS)
  while true do
    uv.run "nowait"
    local result = condition()
    if result then return result end
    if command.now_ms() > deadline_ms then
      error("timed out waiting for " .. (type(what) == "function" and what() or what or "a condition"), 2)
    end
    uv.sleep(LOOK_EVERY_MS)
  end
end

-- Processes

local Process = {}
Process.__index = Process

-- What it has written so far.
function Process:stdout() return command.read(self.folder .. "/stdout") end
function Process:stderr() return command.read(self.folder .. "/stderr") end

function Process:is_running()
  uv.run "nowait"
  return self.status == nil
end

-- `name` is such as "TERM", "HUP", "KILL", "STOP" or "CONT".
function Process:signal(name)
  if self:is_running() then assert(uv.kill(self.pid, "sig" .. name:lower():gsub("^sig", ""))) end
end

-- For a process started with `stdin = true`.
function Process:write(text)
  assert(uv.fs_write(self.input, text))
end

function Process:close_stdin()
  if self.input then uv.fs_close(self.input) end
  self.input = nil
end

-- Like `command.wait_until`, but it fails at once if the process ends first, and shows its log.
function Process:wait_until(condition, what, timeout_ms)
  local function with_log() return (what or "a condition") .. "; the log was:\n" .. self:stderr() end
  return command.wait_until(function()
    local status = self.status
    return condition() or status and error(("it ended with status %d before %s"):format(status, with_log()), 4)
  end, with_log, timeout_ms)
end

-- How often the log holds `text`, which is no pattern.
function Process:count_log(text)
  return select(2, self:stderr():gsub(text:gsub("%p", "%%%0"), ""))
end

function Process:wait_for_log(text, count, timeout_ms)
  self:wait_until(function() return self:count_log(text) >= (count or 1) end, "'" .. text .. "' in the log", timeout_ms)
end

-- Waits for `count` lines on standard output, and returns all of them as records.
function Process:wait_for_records(count, timeout_ms)
  self:wait_until(function() return #command.lines(self:stdout()) >= count end, count .. " records", timeout_ms)
  return command.records(self:stdout())
end

-- Waits for its end, and returns { status = , stdout = , stderr = }. Death by signal N is status 128 + N.
function Process:wait(timeout_ms)
  self:wait_until(function() return self.status end, "its end", timeout_ms)
  local stderr = self:stderr()
  -- The sanitizers exit with 1, which a spec may be expecting for another reason.
  assert(not stderr:find "ERROR: %a+Sanitizer" and not stderr:find "%.[ch]:%d+:%d+: runtime error:", stderr)
  return { status = self.status, stdout = self:stdout(), stderr = stderr }
end

function Process:stop(timeout_ms)
  self:signal "TERM"
  return self:wait(timeout_ms)
end

function Process:kill()
  self:signal "KILL"
  return self:wait()
end

local function environment(changes)
  local variables, list = uv.os_environ(), {}
  for name, value in pairs(changes) do variables[name] = value end
  for name, value in pairs(variables) do
    if value then list[#list + 1] = name .. "=" .. value end
  end
  return list
end

-- Starts `neap` in the background. Lists among `arguments` are flattened. The options are:
--   cwd      its folder
--   env      variables to add; false removes one
--   stdin    its whole input, or true for a pipe that `write` feeds
--   program  another program to run in its place
function command.spawn(arguments, options)
  options = options or {}
  local args = {}
  local function add(item)
    if type(item) ~= "table" then return table.insert(args, tostring(item)) end
    for _, inner in ipairs(item) do add(inner) end
  end
  add(arguments)

  local process = setmetatable({ folder = command.folder() }, Process)
  local function open(name, mode) return assert(uv.fs_open(process.folder .. "/" .. name, mode, tonumber("644", 8))) end
  local input
  if options.stdin == true then
    local pipe = assert(uv.pipe())
    input, process.input = pipe.read, pipe.write
  else
    command.write(process.folder .. "/stdin", options.stdin or "")
    input = open("stdin", "r")
  end
  local stdio = { input, open("stdout", "a"), open("stderr", "a") }

  -- No spec may touch the state that the user keeps for real jobs.
  local env = { XDG_STATE_HOME = process.folder .. "/state" }
  for name, value in pairs(options.env or {}) do env[name] = value end
  local handle, pid
  handle, pid = uv.spawn(options.program or command.neap, {
    args = args, cwd = options.cwd, env = environment(env), stdio = stdio,
  }, function(code, signal)
    process.status = signal ~= 0 and 128 + signal or code
    handle:close()
  end)
  for _, descriptor in ipairs(stdio) do uv.fs_close(descriptor) end
  uv.run "nowait"
  assert(handle, pid)
  process.pid = pid
  processes[#processes + 1] = process
  return process
end

-- Runs it to its end; see Process:wait. The options are those of `spawn`, and `timeout_ms`.
function command.run(arguments, options)
  return command.spawn(arguments, options):wait(options and options.timeout_ms)
end

-- Runs a bash script to its end. It finds the command in $NEAP.
function command.shell(script, options)
  local merged = { program = "bash", env = { NEAP = command.neap } }
  for name, value in pairs(options or {}) do merged[name] = name ~= "env" and value or merged[name] end
  for name, value in pairs(options and options.env or {}) do merged.env[name] = value end
  return command.run({ "-o", "pipefail", "-c", script }, merged)
end

function command.clean_up()
  for _, process in ipairs(processes) do
    process:signal "KILL"
    process:close_stdin()
    command.wait_until(function() return process.status end, "a killed process to end")
  end
  uv.run "nowait"
  for _, folder in ipairs(folders) do command.remove(folder) end
  processes, folders = {}, {}
end

return command
