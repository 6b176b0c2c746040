-- Damage to the file of a local copy, for specs.
local command = require "spec.support.command"
local uv = require "luv"

local local_copy = {}

-- Overwrites each `old` in the file with `new`, of the same length, in place. Then it writes the saved stat again,
-- so that the file looks untouched, as it would after a fault of the disk.
function local_copy.corrupt(path, old, new)
  local bytes = assert(command.read(path))
  assert(#old == #new and bytes:find(old, 1, true), "the copy does not hold " .. old)
  local file = assert(io.open(path, "r+b"))
  for at in bytes:gmatch("()" .. old:gsub("%p", "%%%0")) do
    assert(file:seek("set", at - 1) and file:write(new))
  end
  assert(file:close())
  local stat = assert(uv.fs_stat(path))
  command.write(path .. ".seal", (">" .. ("i8"):rep(7)):pack(1, stat.ino, stat.size, stat.mtime.sec, stat.mtime.nsec,
    stat.ctime.sec, stat.ctime.nsec))
end

return local_copy
