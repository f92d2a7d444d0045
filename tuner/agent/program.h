// Running the user's program for as long as the agent that serves its folder is there.
#pragma once

// The host passes on a signal by writing its number to FOLDER/signal, and finds the status in FOLDER/status.
int run_program(const char *folder, char **command);
