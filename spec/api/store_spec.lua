local script = require "spec.support.script"
local run, refusal, mentions = script.run, script.refusal, script.mentions

-- The task has the globals `store` and `numbers`, and `keys(iterator)`.
local function start(store, partitions)
  return script.start {
    job = { stores = { totals = store or {}, numbers = { key = "integer" } } },
    partitions = partitions,
    methods = [[
      function Task:init(context)
        self.context, store, numbers = context, context.task:store "totals", context.task:store "numbers"
      end
      function keys(iterator)
        local found = {}
        for key in iterator do found[#found + 1] = key end
        return table.concat(found, " ")
      end
    ]],
  }
end

local ALPHABET = "for byte = 122, 97, -1 do store:put(string.char(byte), byte) end"

describe("a store", function()
  after_each(script.close_all)

  it("gets what was put, until it is deleted", function()
    assert.are.same({ true, 1, false, true }, run(start(), [[
      local seen = { store:get "a" == nil }
      store:put("a", 1); seen[2] = store:get "a"
      store:put("a", false); seen[3] = store:get "a"
      store:delete "a"; store:delete "never there"; seen[4] = store:get "a" == nil
      return seen
    ]]))
  end)

  it("holds and gives copies", function()
    assert.are.same({ n = 1 }, run(start(), [[
      local value = { n = 1 }
      store:put("a", value)
      value.n, store:get("a").n = 2, 3
      return store:get "a"
    ]]))
  end)

  it("keeps binary strings and integer table keys, and an empty value", function()
    assert.are.same({ [5] = "\xFF\0" }, run(start(), [[store:put("a", { [5] = "\xFF\0" }); return store:get "a"]]))
    local job = start { value = "string" }
    run(job, "store:put('', '')")
    job:restart()
    assert.are.equal("", run(job, "store:get ''"))
  end)

  it("is private to its task", function()
    local job = start(nil, 2)
    run(job, "task:store('totals'):put('a', 1)", 0)
    assert.is_true(run(job, "task:store('totals'):get 'a' == nil", 1))
  end)

  it("is restored before init, also when its task moves away and back", function()
    local job = script.start {
      job = { stores = { totals = {} } },
      partitions = 2,
      methods = [[
        function Task:init(context) self.context = context; note(context.task:store("totals"):get "a") end
      ]],
    }
    run(job, "task:store('totals'):put('a', 'kept')", 1)
    job:assign { 0 }
    job:assign { 0, 1 }
    assert.are.same({ "kept" }, script.notes(job))
  end)

  it("takes keys of 0 to 480 bytes", function()
    local job = start()
    assert.are.equal(" " .. ("k"):rep(480),
      run(job, "store:put('', 1); store:put(('k'):rep(480), 2); return keys(store:all())"))
    for _, call in ipairs { "put(key, 1)", "get(key)", "delete(key)" } do
      mentions(refusal(job, "local key = ('k'):rep(481); store:" .. call), "store 'totals'", "481 bytes", "480")
    end
  end)

  it("says what it cannot take, and stays as it was", function()
    local job = start()
    run(job, "store:put('a', 1)")
    for call, expected in pairs {
      ["store:put('a', nil)"] = "use delete",
      ["store:put('a', { inner = { print } })"] = "inner",
      ["store:put('a', ('x'):rep(2e6))"] = "changelog",
      ["store:put(1, 1)"] = "a key must be a string, but got number",
      ["store:get(nil)"] = "a key must be a string, but got nil",
      ["numbers:put('1', 1)"] = "a key must be an integer, but got string",
      ["numbers:get(1.5)"] = "a key must be an integer, but got a float",
      ["numbers:prefix '1'"] = "use range",
      ["store:range(1, 2)"] = "a key must be a string",
    } do
      mentions(refusal(job, call), "command.lua:1:", expected)
    end
    assert.are.equal(1, run(job, "store:get 'a'"))
  end)

  it("is listed when a name is unknown, unless it is Neap's own", function()
    local job = script.start { job = { stores = { a = {}, b = {} } }, methods = "function Task:on_timer() end" }
    assert.are.equal("command.lua:1: unknown store 'c'; the job declares 'a', 'b'", refusal(job, "task:store 'c'"))
    mentions(refusal(job, "task:store '__timers'"), "unknown store")
    mentions(refusal(script.start(), "task:store 'a'"), "the job declares none")
  end)

  describe("iterates", function()
    it("from inclusive to exclusive, with nil for an open end", function()
      local job = start()
      run(job, ALPHABET)
      assert.are.same({ "f g h i j k l m n o p q r s t", "a b", "y z", "", "", "b" }, run(job, [[{
        keys(store:range("f", "u")), keys(store:range(nil, "c")), keys(store:range "y"), keys(store:range("u", "f")),
        keys(store:range("f", "f")), keys(store:range(("a"):rep(600), "c")) }]]))
    end)

    it("with values, over old and new entries alike", function()
      local job = start()
      run(job, "store:put('a', 1); store:put('c', 3); store:put('d', 4)")
      job:advance(5000)
      assert.are.same({ "a1", "b2", "c30" }, run(job, [[
        store:put("b", 2); store:put("c", 30); store:delete "d"
        local seen = {}
        for key, value in store:all() do seen[#seen + 1] = key .. value end
        return seen
      ]]))
    end)

    it("strings by byte, and by prefix", function()
      local expected = { "B a a\0 a\xFF a\xFF\xFF b \xC3", "a a\0 a\xFF a\xFF\xFF", "a\xFF a\xFF\xFF", "" }
      assert.are.same(expected, run(start(), [[
        for _, key in ipairs { "\xC3", "b", "a\xFF\xFF", "a\xFF", "a\0", "a", "B" } do store:put(key, 1) end
        return { keys(store:prefix ""), keys(store:prefix "a"), keys(store:prefix "a\xFF"), keys(store:prefix "c") }
      ]]))
    end)

    it("integers by value", function()
      assert.are.same({ math.mininteger .. " -5 0 2 256 " .. math.maxinteger, "-5 0 2" }, run(start(), [[
        for _, key in ipairs { 256, math.maxinteger, -5, 2.0, math.mininteger, 0 } do numbers:put(key, 1) end
        return { keys(numbers:all()), keys(numbers:range(-5, 256)) }
      ]]))
    end)

    it("safely while the loop writes", function()
      local job = start()
      run(job, ALPHABET)
      assert.are.same({ "a aa c d", "A b2" }, run(job, [[
        local seen = {}
        for key in store:range(nil, "e") do
          seen[#seen + 1] = key
          store:delete(key)
          if key == "a" then store:put("aa", 1); store:delete "b"; store:put("A", 1) end
          if key == "c" then store:put("b2", 1) end
        end
        return { table.concat(seen, " "), keys(store:range(nil, "e")) }
      ]]))
    end)

    it("across calls and checkpoints, and stays finished", function()
      local job = start()
      run(job, "store:put('a', 1); store:put('b', 2); ITERATOR = store:all(); ITERATOR()")
      job:advance(5000)
      assert.are.equal("b", run(job, "keys(ITERATOR)"))
      assert.are.equal("", run(job, "store:put('c', 3); return keys(ITERATOR)"))
    end)
  end)

  describe("with a ttl", function()
    it("forgets an entry that long after its last put, however often it is read", function()
      local job = start { ttl_ms = 1000 }
      run(job, "store:put('a', 1); store:put('b', 1)")
      job:advance(600)
      run(job, "store:get 'a'; store:put('b', 2)")
      job:advance(399)
      assert.are.equal("a b", run(job, "keys(store:all())"))
      job:advance(1)
      assert.are.same({ "b" }, run(job, "{ keys(store:all()), store:get 'a' }"))
      job:advance(600)
      assert.are.equal("", run(job, "keys(store:all())"))
    end)

    it("keeps counting through a restore", function()
      local job = start { ttl_ms = 1000 }
      run(job, "store:put('a', 1)")
      job:advance(900)
      job:restart()
      assert.are.equal(1, run(job, "store:get 'a'"))
      job:advance(100)
      assert.is_true(run(job, "store:get 'a' == nil"))
    end)
  end)
end)
