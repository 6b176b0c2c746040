-- Finds, loads and checks a job's code. Only the host uses this module, once in each state.

local json = require("neap.native").json

---What the host does for the loader. All source text comes through it, so that it can load the same again.
---@class neap.LoaderServices
---@field read fun(path: string): string?, string? # nil for a missing file; also a reason if it is unreadable
---@field stand_in fun(name: string): string?
---@field absolute fun(path: string): string
---@field adopt_task fun(module: table): string[] # returns the methods that the module has
local services

local DESCRIPTOR_VERSION = 1

---Where the job's own modules are. Each is empty or ends in a slash.
---@type string[]
local folders = {}
---From a module's name to its file.
---@type table<string, string>
local paths = {}

local loader = {}

---@param format string
---@param ... any
local function fail(format, ...)
  error(format:format(...), 0)
end

---@param text string
---@param path string
---@return function
local function compile(text, path)
  if text:find "^\xFF\xFE" or text:find "^\xFE\xFF" then
    fail("%s: the file is UTF-16; save it as UTF-8", path)
  end
  text = text:gsub("^\xEF\xBB\xBF", ""):gsub("^#[^\n]*", "")
  -- An editor may be half-way through saving it, and Lua would take it for a module.
  if not text:find "%S" then
    fail("%s:1: the file is empty", path)
  end
  local chunk, problem = load(text, "@" .. path, "t")
  return chunk or error(problem, 0)
end

---Takes the place of Lua's searcher for source files.
---@param name string
---@return function|string chunk_or_paths_tried
---@return string? path
local function search(name)
  local relative = name:gsub("%.", "/")
  local stand_in = services.stand_in(name)
  if stand_in then
    paths[name] = folders[1] .. relative .. ".lua"
    return compile(stand_in, paths[name]), paths[name]
  end

  local candidates = {}
  for _, folder in ipairs(folders) do
    candidates[#candidates + 1] = folder .. relative .. ".lua"
    candidates[#candidates + 1] = folder .. relative .. "/init.lua"
  end
  local own_count = #candidates
  for template in package.path:gmatch "[^;]+" do
    candidates[#candidates + 1] = template:gsub("%?", { ["?"] = relative })
  end
  for index, path in ipairs(candidates) do
    local text, problem = services.read(path)
    if text then
      paths[name] = path
      return compile(text, path), path
    elseif problem and index <= own_count then
      fail("%s", problem)
    end
  end
  return "no file '" .. table.concat(candidates, "'\n\tno file '") .. "'"
end

---Like `require`, with a short message for a module that is nowhere.
---@param role string
---@param name string
---@return any
local function require_as(role, name)
  if package.loaded[name] then
    return package.loaded[name]
  end
  for _, searcher in ipairs(package.searchers) do
    local open, data = searcher(name)
    if type(open) == "function" then
      package.loaded[name] = open(name, data) or package.loaded[name]
      return package.loaded[name]
    end
  end
  local expected = folders[1] .. name:gsub("%.", "/") .. ".lua"
  fail("the %s module '%s' was not found: there is no %s, and it is not on Lua's paths%s", role, name, expected,
    role == "serde" and ". The built-in serdes are string, json, msgpack and integer, and what neap.avro(), "
      .. "neap.protobuf() and neap.json_schema() return" or "")
end

---@param name string
---@return string
local function place_of(name)
  return paths[name] or ("module '%s'"):format(name)
end

---@param role string
---@param name string
---@param expected "table"|"function"
---@return any
local function require_typed(role, name, expected)
  local module = require_as(role, name)
  if type(module) ~= expected then
    local returned = module == nil and "nothing; does it end with `return`?" or "a " .. type(module)
    fail("%s: a %s module must return a %s, but this one returns %s", place_of(name), role, expected, returned)
  end
  return module
end

---Loads a module that the descriptor names, and checks that it can play its role.
---@param role "factory"|"serde"|"remote table"
---@param name string
---@param required string # the function that will be called
---@return table
function loader.module(role, name, required)
  local module = require_typed(role, name, "table")
  if type(module[required]) ~= "function" then
    fail("%s: a %s module needs a function '%s'", place_of(name), role, required)
  end
  return module
end

---@param name string
---@param ... any # the other arguments of neap.remote_table's `start`
---@return function get
---@return function close
function loader.start_remote_table(name, ...)
  return require("neap.remote_table").start(loader.module("remote table", name, "get"), ...)
end

---@param module table
---@param name string
---@return string[] methods
local function adopt_task(module, name)
  local methods = services.adopt_task(module)
  for _, method in ipairs(methods) do
    if type(module[method]) ~= "function" then
      fail("%s: '%s' is a task method, so it must be a function, not a %s", place_of(name), method,
        type(module[method]))
    end
  end
  if (module.process == nil) == (module.put == nil) then
    fail("%s: a task needs exactly one of the methods 'process' and 'put', but this one has %s", place_of(name),
      module.put and "both" or "neither")
  end
  return methods
end

---@param descriptor table
---@return table
local function plan(descriptor)
  local task, streams = descriptor.task, descriptor.streams
  if type(task) == "string" and streams == nil then
    return { methods = adopt_task(require_typed("task", task, "table"), task) }
  elseif type(streams) == "string" and task == nil then
    local build = require_typed("streams", streams, "function")
    local module, needs = require("neap.streams").compile(build, descriptor)
    return {
      methods = adopt_task(module, streams),
      repartitions = json.array(needs.repartitions or {}),
      operators = needs.operators,
      operator_state = needs.operator_state,
      timestamps = needs.timestamps,
      looked_up = needs.looked_up,
    }
  end
  return { methods = { "process" } } -- The core will say what is wrong with the descriptor.
end

---@param text string
---@param path string
---@return table
local function read_described(text, path)
  local ok, descriptor = pcall(json.decode, text)
  if not ok then
    fail("%s: %s", path, descriptor)
  elseif type(descriptor) ~= "table" or not text:find "^[^%[]-{" then
    fail("%s: a described job is a JSON object, as `neap describe` prints it", path)
  end
  local directory = descriptor.directory
  if type(directory) == "string" then
    folders[2] = (directory:find "^/" and "" or folders[1]) .. directory .. "/"
  end
  return descriptor
end

---@param path string
---@param streams any # the inputs, the outputs or the tables
local function check_serdes_are_called(path, streams)
  for id, stream in pairs(type(streams) == "table" and streams or {}) do
    if type(stream) == "table" and (type(stream.key) == "function" or type(stream.value) == "function") then
      fail("%s: a serde of '%s' is a function; call it, as in neap.avro(), or name a module", path, id)
    end
  end
end

---@param text string
---@param path string
---@return table
local function run_job_file(text, path)
  local application = compile(text, path)()
  if type(application) ~= "table" then
    fail("%s: a job file must end with `return neap.application { ... }`, but this one returns %s", path,
      application == nil and "nothing" or "a " .. type(application))
  end
  local descriptor = {}
  for field, value in pairs(application) do
    if field == "plan" or field == "directory" or field == "version" then
      fail("%s: unknown field '%s': Neap sets that one itself, so remove it", path, field)
    end
    if field == "inputs" or field == "outputs" or field == "tables" then check_serdes_are_called(path, value) end
    descriptor[field] = value
  end
  return descriptor
end

---Returns the descriptor that the core validates, with what loading the code has shown.
---@param path string
---@param host_services neap.LoaderServices
---@return table
function loader.load_job(path, host_services)
  services = host_services
  folders[1] = path:match "^.*/" or ""
  local directory = services.absolute(folders[1]):gsub("(.)/+$", "%1")
  package.searchers[2] = search
  package.cpath = directory .. "/?.so;" .. package.cpath

  local stand_in = services.stand_in "job"
  local text, problem = stand_in, nil
  if not text then
    text, problem = services.read(path)
  end
  if not text then
    error(problem or ("%s: no such file; give a job file, or a folder with a job.lua"):format(path), 0)
  end

  local descriptor = (not stand_in and path:find "%.json$" and read_described or run_job_file)(text, path)
  descriptor.version = descriptor.version or DESCRIPTOR_VERSION
  descriptor.directory = descriptor.directory or directory
  -- The code of a newer format may follow other rules, and the core refuses it.
  if descriptor.version == DESCRIPTOR_VERSION then
    descriptor.plan = plan(descriptor)
  end
  return descriptor
end

---Runs an expression or a chunk.
---@param source string
---@return any
function loader.evaluate(source)
  local chunk, problem = load("return " .. source, "=eval", "t")
  if not chunk then
    chunk, problem = load(source, "=eval", "t")
  end
  return (chunk or error(problem, 0))()
end

return loader
