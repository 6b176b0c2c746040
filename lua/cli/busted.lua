-- Starts busted for `neap test`. It returns the exit status, unless busted exits first.

---@type string? The command's own file, with no symlink in its path.
local command = ...

---@param path string
---@return boolean
local function exists(path)
  local file <close> = io.open(path)
  return file ~= nil
end

-- The tarball carries busted.
local carried = command and command:gsub("[^/]*/[^/]*$", "lib/neap/lua")
if carried and exists(carried) then
  package.path = ("%s;%s/?.lua;%s/?/init.lua"):format(package.path, carried, carried)
  package.cpath = ("%s;%s/?.so"):format(package.cpath, carried)
end

if not package.searchpath("busted.runner", package.path) then
  io.stderr:write(
    "neap: `neap test` needs busted for Lua 5.4, which is not installed.\n",
    "Install it with `apt install lua-busted`, or `luarocks --lua-version 5.4 install busted`.\n"
  )
  return 2
end

-- Busted looks in spec/ alone, but a small job keeps its spec beside its code.
local told_where = exists "spec" or exists ".busted" or (arg[1] or "-"):sub(1, 1) ~= "-"
for _, argument in ipairs(arg) do
  told_where = told_where or exists(argument) or argument:find "^%-C" ~= nil or argument:find "^%-%-directory" ~= nil
end
if not told_where then table.insert(arg, ".") end

-- A .busted file may name an interpreter, for plain busted. That one would not have Neap built in.
table.insert(arg, 1, "--ignore-lua")

require "busted.runner" { standalone = false }
return 0
