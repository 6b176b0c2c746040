-- Runs the examples in README.md and docs/. Each page gets a folder of its own.
--
--   A `lua` block that starts with `-- NAME.lua` is a whole file. All of a page's are written first; then its
--   job.lua must pass `neap check`, and its specs `neap test`. Any other `lua` block must compile.
--
--   In a `console` block, the commands run in order, in bash, and each must print what is shown after it: its
--   standard output, then its standard error without the log. Durations are not compared. A line of "..." stands
--   for any lines, and a command that shows no output only has to succeed.
local command = require "spec.support.command"
local expect = require("spec.cli.fixture").expect
local uv = require "luv"

local function pages()
  local paths = { "README.md" }
  for name in uv.fs_scandir_next, assert(uv.fs_scandir "docs") do
    if name:find "%.md$" then paths[#paths + 1] = "docs/" .. name end
  end
  table.sort(paths)
  return paths
end

local function blocks_of(page)
  local blocks, open = {}, nil
  for number, line in ipairs(command.lines(assert(command.read(page), page .. " is missing") .. "\n")) do
    local indent, language = line:match "^( *)```(%S*)"
    if indent and open then
      open = nil
    elseif indent then
      open = { language = language, where = page .. ":" .. number, indent = #indent }
      blocks[#blocks + 1] = open
    elseif open then
      open[#open + 1] = line:sub(open.indent + 1)
    end
  end
  return blocks
end

local function steps_of(block)
  local steps = {}
  for _, line in ipairs(block) do
    local last = steps[#steps]
    if last and last.script:find "\\$" then
      last.script = last.script .. "\n" .. line
    elseif line:find "^%$ " then
      steps[#steps + 1] = { script = line:sub(3) }
    else
      table.insert(assert(last, block.where .. ": a console block must start with `$ `"), line)
    end
  end
  return steps
end

local function comparable(line)
  return (line:gsub("[%d.]+ seconds", "some seconds"):gsub("%s+$", ""))
end

local function shows(shown, printed, from_shown, from_printed)
  local line = shown[from_shown]
  if not line then return from_printed > #printed end
  if line == "..." and shows(shown, printed, from_shown + 1, from_printed) then return true end
  if from_printed > #printed then return false end
  if line == "..." then return shows(shown, printed, from_shown, from_printed + 1) end
  return comparable(line) == comparable(printed[from_printed])
    and shows(shown, printed, from_shown + 1, from_printed + 1)
end

-- Returns the folder in which the next command runs.
local function run_step(step, where, folder)
  local trail = command.folder() .. "/cwd"
  local result = command.shell(step.script .. '\nstatus=$?; printf %s "$PWD" >"$TRAIL"; exit $status', {
    cwd = folder,
    env = { PATH = command.neap:match "^(.*)/" .. ":" .. os.getenv "PATH", TRAIL = trail },
  })
  local printed = command.lines(result.stdout)
  for _, line in ipairs(command.lines(result.stderr)) do
    if not line:find "^%d+%-%d+%-%d+T" then printed[#printed + 1] = line end
  end

  local story = ("%s: `%s` exited %d and printed:\n%s%s"):format(where, step.script, result.status, result.stdout,
    result.stderr)
  assert.is_true(#step == 0 or shows(step, printed, 1, 1), story)
  assert.is_true(result.status == 0 or (step[1] or ""):find "^neap: " ~= nil, story)
  return command.read(trail)
end

describe("the examples in", function()
  after_each(command.clean_up)

  for _, page in ipairs(pages()) do
    local files, fragments, sessions, has_specs = {}, {}, {}, false
    for _, block in ipairs(blocks_of(page)) do
      block.text = table.concat(block, "\n") .. "\n"
      local name = block.language == "lua" and block.text:match "^%-%- ([%w_./-]+%.lua)%f[%s:]"
      if name then
        assert(not files[name], block.where .. ": the page already has a " .. name)
        files[name], has_specs = block.text, has_specs or name:find "_spec%.lua$" ~= nil
      end
      if block.language == "lua" then fragments[#fragments + 1] = block end
      if block.language == "console" then sessions[#sessions + 1] = block end
    end

    if #fragments + #sessions > 0 then
      it(page .. " work", function()
        for _, block in ipairs(fragments) do assert(load(block.text, "=the block at " .. block.where)) end
        local folder = command.folder(files)
        if files["job.lua"] then expect(command.run { "check", folder }, 0) end
        if has_specs then
          local result = command.run({ "test", "." }, { cwd = folder })
          assert.are.equal(0, result.status, result.stdout .. result.stderr)
        end
        for _, block in ipairs(sessions) do
          for _, step in ipairs(steps_of(block)) do folder = run_step(step, block.where, folder) end
        end
      end)
    end
  end
end)

describe("the filter example in docs/streams.md", function()
  it("counts a view whose `bot` is null, and neither a bot's view nor a tombstone", function()
    local modules = {}
    for _, block in ipairs(blocks_of "docs/streams.md") do
      local name = block.language == "lua" and block[1]:match "^%-%- ([%w_]+)%.lua"
      if name then modules[name] = table.concat(block, "\n") end
    end
    local job <close> = require("neap.testing").start("job.lua", { modules = modules })
    for _, bot in ipairs { "null", "false", "true" } do
      job:send("views", "ann", nil, { raw_value = ('{"page":"home","time":1000,"bot":%s}'):format(bot) })
    end
    job:send("views", "ann", nil)
    job:send("views", "ann", { page = "docs", time = 200000 })
    assert.are.same({ from = 0, views = 2 }, job:output("counts")[1].value)
  end)
end)

describe("the source files that the docs name", function()
  it("exist", function()
    local named = 0
    for _, page in ipairs(pages()) do
      for path, top in command.read(page):gmatch "`((%a+)/[%w_./-]*)`" do
        if top == "core" or top == "lua" or top == "include" then
          named = named + 1
          assert.is_true(command.exists(path), page .. " names " .. path)
        end
      end
    end
    assert.is_true(named > 50)
  end)
end)
