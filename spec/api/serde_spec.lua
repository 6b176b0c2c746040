local json = require("neap").json
local script = require "spec.support.script"
local run, refusal, mentions = script.run, script.refusal, script.mentions

local TAGGED = [[
  return {
    encode = function(value, topic) return topic .. ":" .. value end,
    decode = function(bytes, topic)
      if bytes == "later" and neap.now_ms() == 0 then error(neap.retry(100)) end
      return assert(bytes:match("^" .. topic:gsub("%p", "%%%0") .. ":(.*)") or bytes:match "later", "foreign bytes")
    end,
  }
]]

local ECHO = "return { process = function(_, e, collector) collector:send('out', e.key, e.value) end }"

describe("a serde", function()
  after_each(script.close_all)

  local function encoded(serde, value)
    local job = script.start { job = { outputs = { out = { key = serde, value = serde } } } }
    run(job, ("collector:send('out', %s, %s)"):format(value, value))
    local record = job:output("out")[1]
    assert.are.equal(record.raw_key, record.raw_value)
    return record.raw_value
  end

  it("of each built-in kind writes its own bytes", function()
    assert.are.equal("\0\xFF", encoded("string", "'\\0\\xFF'"))
    assert.are.equal("42", encoded("string", "42"))
    assert.are.equal("\0\0\0\0\0\0\1\2", encoded("integer", "258"))
    assert.are.equal(("\xFF"):rep(8), encoded("integer", "-1.0"))
    assert.are.equal('{"2":"a","5":"b"}', encoded("json", "{ [2] = 'a', [5] = 'b' }"))
    assert.are.equal("\x92\x01\xA1a", encoded("msgpack", "{ 1, 'a' }"))
  end)

  it("for integers reads Java's Long, and takes nothing else", function()
    local job = script.start { job = { inputs = { commands = { key = "integer", value = "string" } },
      outputs = { out = { value = "integer" } } } }
    job:send("commands", nil, "envelope.key", { raw_key = "\x80\0\0\0\0\0\0\0" })
    assert.are.equal(math.mininteger, job:eval "RESULT")
    mentions(refusal(job, "collector:send('out', nil, 1.5)"), "not an integer")
    mentions(refusal(job, "collector:send('out', nil, '1')"), "not an integer")
  end)

  it("keeps a JSON document's meaning through a store", function()
    local job = script.start {
      job = { inputs = { commands = {} }, stores = { kept = {} } },
      modules = { task = [[
        return {
          init = function(self, context) self.store = context.task:store "kept" end,
          process = function(self, envelope, collector)
            self.store:put("it", envelope.value)
            collector:send("out", nil, self.store:get "it")
          end,
        }
      ]] },
    }
    local documents = {
      '{"a":null,"b":[],"c":{},"d":[1,null,"x"]}', '{"id":9007199254740993}', '{"n":18446744073709551615}',
      '{"x":7.6}', '{"a\\u0000b":"c\\u0000d"}', "null", "false", "1.0",
    }
    for _, document in ipairs(documents) do job:send("commands", nil, nil, { raw_value = document }) end
    assert.are.same(documents, script.sent(job, "out", "raw_value"))
  end)

  describe("for a repartition's plain data", function()
    local job
    before_each(function()
      job = script.start {
        job = { inputs = { views = { value = "__plain" } }, outputs = { out = { value = "__plain" } } },
        modules = { task = ECHO },
      }
    end)

    local function cross(value, options)
      job:send("views", nil, value, options)
      return job:output("out")[1]
    end

    it("keeps keys that are not strings, binary strings, and floats that JSON lacks", function()
      local value = { [1001] = 2, ["1001"] = "\xFF\0", { 1, nil, 3 }, { "a", n = -math.huge }, [true] = false }
      assert.are.same(value, cross(value).value)
      assert.matches("nan", tostring(cross(0 / 0).value))
    end)

    it("keeps every distinction that JSON makes", function()
      local text = "[1,1.0,-0.0,null,[],{},18446744073709551615,-9223372036854775809,1e999]"
      assert.are.equal(text, json.encode(cross(json.decode(text)).value))
    end)

    it("writes JSON where that loses nothing, and else MessagePack after a mark", function()
      local text = '{"a":[1,1.0,null,[],{},18446744073709551615]}'
      assert.are.equal(text, cross(nil, { raw_value = text }).raw_value)
      assert.are.equal("\xC1\x81\x07\x01", cross({ [7] = 1 }).raw_value)
      assert.are.equal("decimal", math.type(cross(require("neap").decimal "1.5").value))
      mentions(script.failure(cross, nil, { raw_value = "\xC1" }), "the data ends too soon")
    end)
  end)

  describe("in a module", function()
    local function start(config)
      return script.start {
        job = {
          inputs = { views = { topic = "from", key = "tagged", value = "tagged" } },
          outputs = { out = { topic = "to", key = "tagged", value = "tagged" }, dead = {} },
        },
        modules = { task = ECHO, tagged = TAGGED },
        config = config,
      }
    end

    it("is given the topic, and never nil", function()
      local job = start()
      job:send("views", nil, nil, { raw_key = "from:k", raw_value = "from:v" })
      job:send("views", nil, nil)
      local records = job:output "out"
      assert.are.same({ "to:k", "to:v" }, { records[1].raw_key, records[1].raw_value })
      assert.are.same({}, { records[2].raw_key, records[2].raw_value })
    end)

    it("fails a message at the stage `decode`, with its own file and line", function()
      local job = start { ["task.on.error"] = "dead_letter", ["task.dead.letter.stream"] = "dead" }
      job:send("views", nil, nil, { raw_value = "elsewhere:v" })
      local headers = {}
      for _, header in ipairs(job:output("dead")[1].headers) do headers[header.name] = header.value end
      assert.are.equal("decode", headers["__neap.errors.stage"])
      mentions(headers["__neap.errors.message"], "tagged.lua:5: foreign bytes")
    end)

    it("can ask for a retry", function()
      local job = start()
      job:send("views", nil, nil, { raw_value = "later" })
      assert.are.same({}, job:output "out")
      job:advance(100)
      assert.are.same({ "to:later" }, script.sent(job, "out", "raw_value"))
    end)

    it("can be named by config alone, and can serve a store", function()
      local job = script.start {
        job = { stores = { kept = { value = "tagged" } } },
        modules = { tagged = TAGGED },
        config = { ["streams.out.value"] = "tagged" },
      }
      run(job, "task:store('kept'):put('k', 'v'); collector:send('out', nil, task:store('kept'):get 'k')")
      assert.are.same({ "out:v" }, script.sent(job, "out", "raw_value"))
    end)

    it("needs only the function for the way that it is used", function()
      local job = script.start {
        job = { inputs = { views = { value = "reader" } }, outputs = { out = { value = "writer" } } },
        modules = {
          task = ECHO,
          reader = "return { decode = string.reverse }",
          writer = "return { encode = string.upper }",
        },
      }
      job:send("views", nil, nil, { raw_value = "ab" })
      assert.are.same({ "BA" }, script.sent(job, "out", "raw_value"))
      mentions(script.failure(job.send, job, "views", nil, "ab"), "'reader' has no function 'encode'")
    end)

    local CIPHER = [[local Cipher = {}
      function Cipher.init(context) note "init"; Cipher.version = context.job.config:get "cipher.version" end
      function Cipher.encode(value, _, headers)
        headers[#headers + 1] = { name = "version", value = Cipher.version }
        return value:reverse()
      end
      function Cipher.decode(bytes, _, headers) return bytes:reverse() .. " " .. headers[#headers].value end
      return Cipher]]

    local function start_cipher(job)
      return script.start { job = job, partitions = 2, config = { ["cipher.version"] = "v2" },
        modules = { cipher = CIPHER, task = job.inputs and ECHO } }
    end

    it("is given a context once, and the headers both ways", function()
      local job = start_cipher { inputs = { views = { value = "cipher" } }, outputs = { out = { value = "cipher" } } }
      job:send("views", nil, nil, { raw_value = "ba", headers = { version = "v1" } })
      job:send("views", nil, "cd")
      local sent = job:output "out"
      assert.are.same({ "ab v1 v2", "cd v2 v2" }, { sent[1].value, sent[2].value })
      assert.are.same({ { name = "version", value = "v2" } }, sent[1].headers)
      assert.are.same({ "init" }, script.notes(job))
    end)

    it("adds to a copy of the headers that a script names", function()
      local job = start_cipher { outputs = { out = { value = "cipher" } } }
      assert.are.equal(1,
        run(job, "local h = { { name = 'a' } }; collector:send('out', nil, 'x', { headers = h }); return #h"))
      assert.are.same({ { { name = "a" }, { name = "version", value = "v2" } } }, script.sent(job, "out", "headers"))
    end)

    it("gets the headers of a table's row at each lookup", function()
      local job = start_cipher { tables = { rows = { topic = "rows", global = true, value = "cipher" } } }
      job:send("rows", "k", nil, { raw_value = "ba", headers = { version = "v1" } })
      assert.are.equal("ab v1", run(job, "task:table('rows'):get 'k'"))
      assert.are.equal("ab v1", run(job, "(select(2, task:table('rows'):all()()))"))
    end)

    it("fails the job if its init raises, whatever the error policy", function()
      mentions(script.failure(script.start, {
        job = { outputs = { out = { value = "broken" } } },
        config = { ["task.on.error"] = "skip" },
        modules = { broken = "return { encode = tostring, init = function() error 'no keys' end }" },
      }), "broken.lua:1: no keys")
    end)

    it("must encode to a string", function()
      local job = script.start {
        job = { outputs = { out = { value = "odd" } } },
        modules = { odd = "return { encode = function() end, decode = print }" },
      }
      mentions(refusal(job, "collector:send('out', nil, 1)"), "as odd", "must return a string")
    end)

    it("may itself send, without spoiling the record that it encodes", function()
      local job = script.start {
        job = { outputs = { out = { key = "json", value = "chatty" }, audit = { key = "json" } } },
        modules = { chatty = [[
          return { decode = tostring, encode = function(value)
            COLLECTOR:send("audit", { ("inner"):rep(1000) }, 1, { headers = { { name = "inner" } } })
            return value
          end }
        ]] },
      }
      run(job, "COLLECTOR = collector; collector:send('out', { 'outer' }, 'v', { headers = { { name = 'outer' } } })")
      local record = job:output("out")[1]
      assert.are.same({ '["outer"]', "v", { { name = "outer" } } },
        { record.raw_key, record.raw_value, record.headers })
    end)
  end)
end)
