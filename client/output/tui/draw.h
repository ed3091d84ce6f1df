/* Puts the browser's sheet on the screen, between a heading and a line of keys. */
#pragma once

#include "client/output/tui/browser.h"
#include "client/output/tui/screen.h"

/* Scrolls the sheet as far as is needed to show the cursor. */
int draw(struct browser *browser, struct screen *screen);
