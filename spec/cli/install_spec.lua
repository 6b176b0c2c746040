local command = require "spec.support.command"
local expect = require("spec.cli.fixture").expect

-- Time zones and PCRE2 are in libraries of their own, which must be found too.
local NEW_JOB = [[
  neap new shop; cd shop
  echo 'it("zones", function() assert(require("neap").time.floor(0, "day", "Asia/Tokyo") < 0) end)' >spec/tz_spec.lua
  echo 'assert(require("neap").re.match("a1", "[0-9]") == "1")' >>spec/tz_spec.lua
]]

describe("an installation under a prefix", function()
  local prefix, advice

  setup(function()
    prefix = command.folder()
    local build = command.neap:match "^(.*)/"
    advice = expect(command.run({ "--install", build, "--prefix", prefix }, { program = "cmake" }), 0).stdout
  end)
  teardown(command.clean_up)

  local function shell(script)
    local env = { PATH = prefix .. "/bin:" .. os.getenv "PATH", PREFIX = prefix }
    return expect(command.shell("set -e\n" .. script, { cwd = command.folder(), env = env }), 0).stdout
  end

  it("makes, tests and runs a job", function()
    local output = shell(NEW_JOB .. "neap test; neap run . --input orders=orders.jsonl")
    assert.matches("3 successes / 0 failures.*\"total\":11", output)
  end)

  it("serves plain busted, with the paths that it advises", function()
    local script = { NEW_JOB }
    for line in advice:gmatch "export [^\n]+" do script[#script + 1] = line end
    -- A module that was built with AddressSanitizer needs its runtime loaded first.
    script[#script + 1] = [[
      LD_PRELOAD=$(ldd "$PREFIX/lib/lua/5.4/neap/core.so" | awk '/libasan/ { print $3 }') \
      ASAN_OPTIONS=detect_leaks=0 busted]]
    assert.matches("3 successes / 0 failures", shell(table.concat(script, "\n")))
  end)

  it("takes busted from its own lib/neap/lua if the system has none, also through a symlink", function()
    assert.matches("carried", shell [[
      cp -r "$PREFIX" moved
      mkdir -p moved/lib/neap/lua/busted
      echo 'return function() print "carried" end' >moved/lib/neap/lua/busted/runner.lua
      ln -s moved/bin/neap link
      LUA_PATH_5_4='./?.lua' ./link test]])
  end)

  it("has the stubs", function()
    expect(command.run({ "-r", "lua/neap/meta", prefix .. "/share/neap/meta" }, { program = "diff" }), 0)
  end)

  it("has every flag in its man page, its reference and its zsh completion", function()
    local help = shell "neap run --help"
    local pages = { "share/man/man1/neap.1", "share/doc/neap/docs/reference.md", "share/zsh/site-functions/_neap" }
    assert.matches("\n  %-%-brokers", help)
    for _, page in ipairs(pages) do
      local text = command.read(prefix .. "/" .. page):gsub("\\%-", "-")
      for flag in help:gmatch "\n  (%-%-%S+)" do
        assert.is_truthy(text:find(flag, 1, true), page .. " lacks " .. flag)
      end
    end
  end)

  it("completes commands, flags and choices in bash", function()
    assert.are.equal("describe\n--watch\nvalues records kcat\n", shell [[
      source "$PREFIX/share/bash-completion/completions/neap"
      try() { COMP_WORDS=(neap "$@") COMP_CWORD=$#; _neap neap; echo "${COMPREPLY[*]}"; }
      try de
      try run . --w
      try run . --input-format ""
    ]])
  end)
end)
