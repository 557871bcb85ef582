#pragma once

int seal_orphans(int spool_folder);
