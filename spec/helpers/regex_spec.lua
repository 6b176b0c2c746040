local neap = require "neap"
local script = require "spec.support.script"
local mentions, failure = script.mentions, script.failure
local re = neap.re

local function all(...)
  local matches, next_match = {}, re.gmatch(...)
  while true do
    local captures = { next_match() }
    if #captures == 0 then return matches end
    matches[#matches + 1] = captures
  end
end

describe("neap.re", function()
  after_each(script.close_all)

  it("agrees with Python's re on seeded patterns", function()
    for _, case in ipairs(require "spec.helpers.peer" "search") do
      local text, pattern = case.text, case.pattern
      local expected = neap.json.encode { case.matches, case.matches[1] or {}, case.replaced, #case.matches }
      local found = { all(text, pattern), { re.match(text, pattern) }, re.gsub(text, pattern, "<%0>") }
      neap.json.array(found[1])
      if neap.json.encode(found) ~= expected then assert.are.equal(expected, neap.json.encode(found), pattern) end
    end
  end)

  it("gives what Lua's own functions give, where a pattern means the same to both", function()
    local text, pattern = "a=1, bb=22, c=", "([a-z]+)=([0-9]*)"
    for _, init in ipairs { 1, 0, 2, -2, -100, 14, 15, 16, math.maxinteger, math.mininteger } do
      assert.are.same(table.pack(text:match(pattern, init)), table.pack(re.match(text, pattern, init)))
      assert.are.same({ text:match("x*", init) }, { re.match(text, "x*", init) })
      assert.are.same({ text:gmatch(pattern, init)() }, { re.gmatch(text, pattern, init)() })
    end
    for _, replacement in ipairs { "%2%%%1", "$1\\1\0", 7, { a = "A", bb = false, c = 1.5 }, string.upper } do
      for _, most in ipairs { 9, 1, 0, -1 } do
        assert.are.same({ text:gsub(pattern, replacement, most) }, { re.gsub(text, pattern, replacement, most) })
        assert.are.same({ text:gsub("b", "[%1]", most) }, { re.gsub(text, "b", "[%1]", most) })
      end
    end
  end)

  it("gives a table where groups have names, without those that took no part", function()
    local pattern = [[(?<key>\w+)(=(?<value>\w*))?]]
    assert.are.same({ key = "a", value = "" }, re.match("a= b", pattern))
    assert.are.same({ { { key = "a", value = "1" } }, { { key = "b" } } }, all("a=1 b", pattern))
    assert.are.equal("1:a :b", (re.gsub("a=1 b", pattern, "%{value}:%{key}")))
    assert.are.equal("1 b", (re.gsub("a=1 b", pattern, function(found) return found.value end)))
    assert.are.equal("12", (re.gsub("a1b2", [[(?J)a(?<n>\d)|b(?<n>\d)]], "%{n}")))
  end)

  it("takes a decimal for a replacement", function()
    assert.are.equal("2.20 EUR", (re.gsub("1.10 EUR", "[0-9.]+", function(text) return neap.decimal(text) * 2 end)))
  end)

  it("splits, with empty pieces but for those of an empty match", function()
    assert.are.same({ "", "a", "", "b", "" }, re.split(",a, ,b,", [[(,)\s*]]))
    assert.are.same({ "a", "b,c" }, re.split("a,b,c", ",", 2))
    assert.are.same({ "a", "é", "b" }, re.split("aéb", ""))
    assert.are.same({ "a", "b", "c" }, re.split("a bc", " *"))
    assert.are.same({ "One", "Two" }, re.split("OneTwo", "(?=[A-Z])"))
    assert.are.same({ "" }, re.split("", ","))
  end)

  it("reads UTF-8, and bytes only where the pattern says so", function()
    assert.are.same({ "É", "b", "café" },
      { re.match("É", "(?i)é"), re.match("éb", ".", 2), re.match("café", [[(*UCP)\w+]]) })
    for _, call in ipairs { re.match, re.gmatch, re.split } do
      mentions(failure(call, "caf\xE9", "a"), "at byte 4, the text is not UTF-8", "(*BYTES)")
    end
    assert.are.same({ "f\xE9\0", "\xC3" }, { re.match("caf\xE9\0", [[(*BYTES).\xE9.]]), re.match("é", "(*BYTES).") })
    for _, pattern in ipairs { "(*BYTES)(*UTF).", [[\C]], "\xFF" } do
      mentions(failure(re.match, "", pattern), "the pattern is wrong")
    end
  end)

  it("says what is wrong with a pattern or a replacement", function()
    mentions(failure(re.split, "", "a(b"), "neap.re.split: the pattern is wrong after 3 bytes: missing closing")
    mentions(failure(re.match, "", ("(a)"):rep(101)), "more than 100 groups")
    assert.are.equal(100, select("#", re.match(("a"):rep(100), ("(a)"):rep(100))))
    for _, replacement in ipairs { "-%", "-%2", "-%x", "-%{b}", "-%{a" } do
      mentions(failure(re.gsub, "a", "(?<a>a)", replacement), "'%' at byte 2 of the replacement")
    end
    mentions(failure(re.gsub, "a", "a", { a = {} }), "but is a table")
    mentions(failure(re.gsub, "a", "a"), "string, table or function expected")
    mentions(failure(re.match, nil, "a"), "string expected")
    mentions(failure(re.split, "a", "a", 0), "at least one piece")
  end)

  it("passes on a callback's error, and lets it use the same pattern or empty the cache", function()
    local problem = {}
    assert.are.equal(problem, failure(re.gsub, "ab", ".", function() error(problem) end))
    assert.are.equal("[aa][bb]", (re.gsub("ab", "(?<it>.)", function(found)
      for i = 1, 1001 do re.match("", tostring(i)) end
      collectgarbage()
      return "[" .. re.gsub(found.it, "(?<it>.)", "%0%0") .. "]"
    end)))
  end)

  it("keeps no more than its cache of the patterns that it has seen", function()
    local function kib_after(first, last)
      for i = first, last do re.match("", i .. ("a"):rep(100)) end
      collectgarbage()
      collectgarbage()
      return collectgarbage "count"
    end
    local before = kib_after(1, 1000)
    assert.is_true(kib_after(1001, 4000) - before < 100)
  end)

  it("gives up on a pattern that backtracks without end, or needs too much memory for it", function()
    mentions(failure(re.match, ("a"):rep(60) .. "b", "^(a|aa)+$"), "backtracks too much")
    mentions(failure(re.match, ("a"):rep(4000000), "^(a|(b))*$"), "more than 32 MiB")
    assert.are.equal("b", re.match(("a"):rep(20) .. "b", "^(?:(?:a|aa)+$|a+(b))"))
  end)

  -- PCRE2's own limit stops none: it starts anew at each position, and counts neither scans nor plain alternatives.
  for name, pattern in pairs {
    ["a scan from each position"] = [[(?=\s*x)]],
    ["scans from one position"] = [[^.*\s++$]],
    ["a row of alternatives"] = ([[(?:\s| )(?: |\s)]]):rep(30) .. [[\d]],
    ["an interpreted search"] = [[(*NO_JIT)^.*\s++$]],
  } do
    it("ends " .. name .. " at the call's time limit, and the job goes on", function()
      local job = script.start { config = { ["task.on.error"] = "skip", ["task.callback.timeout.ms"] = 200 } }
      script.run(job, ("local text = (' '):rep(1000):rep(1000) .. '!'\npcall(neap.re.match, text, %q)"):format(pattern))
      mentions(script.log(job), "command.lua:2: timed out")
      assert.are.equal("!", script.run(job, "neap.re.match((' '):rep(2000) .. '!', '!')"))
      script.run(job, "while true do end")
      mentions(script.log(job), "command.lua:1: timed out")
    end)
  end
end)
