// Running the user's program for as long as the agent that serves its folder is there.
#pragma once

// FOLDER/command holds settings for its environment, an empty word, and its own words, each with a zero at its end.
// The host passes on a signal by writing its number to FOLDER/signal, and finds the result in FOLDER/status or errno.
int run_program(const char *folder);
