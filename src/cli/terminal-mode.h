/* terminal-mode.h: the terminal without echo and with each key at once, and the way back to how it was. */
#pragma once

#include <stdbool.h>
#include <termios.h>

typedef struct TerminalMode {
    tcflag_t local_flags_off, input_flags_off; /* besides ICANON and ECHO */
    const char *on_codes, *off_codes;          /* for stdout */
} TerminalMode;

/* Notes how the terminal is, and switches. Does nothing unless stdin is a terminal. Keeps `mode`. */
void terminal_mode_enter(const TerminalMode *mode);
/* Does nothing unless it was entered. */
void terminal_mode_leave(void);
/* Calls `func` with the terminal as it was, for a signal that may stop or end the program. Safe in a handler. */
void terminal_mode_suspend(void (*func)(int number), int number);
/* The signal that `key` would send if no mode were entered. Gives 0 if there is none, or no mode. */
int terminal_mode_get_signal(unsigned char key);
