/* The report's style sheet, for light and dark screens. */
#pragma once

extern const char report_style[];
