// The agent is two processes. The worker calls the driver, and may crash or hang. The watchdog passes its replies on,
// and says how it ended. So the host can tell a bad kernel, of which it is told, from a lost link, of which it is not.
#pragma once

// Returns when the worker has ended or the host has gone: by closing our input, or by `lease_s` of silence, unless 0.
void watch_a_worker(unsigned lease_s);
