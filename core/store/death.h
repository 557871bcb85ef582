#pragma once

#include "store/state.h"
