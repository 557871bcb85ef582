/*
 * The file that a host's ranks share: a header, a list of entries, and then room that is handed
 * out.
 *
 * An entry says where one trace has its slot, which state.h and stored_file.h fill. Each process
 * writes only its own rank's bytes, and nobody writes for another. Entries and room are taken by
 * locks that are only ever tried, so a process may die or be stopped at any step and hold up no
 * other. The locks are on a file of the host's own, which is this one only if SOURCE is local.
 */
#pragma once

#include "store/header.h"

#define HOST_FILE_ENTRIES 1020
#define HOST_FILE_UNIT UINT64_C(1024) /* room is handed out, and its place stored, in these */
#define RANK_SLOT_SIZE 2048

/* The first four are stored. */
enum slot_state {
    SLOT_FREE,
    SLOT_CLAIMED, /* the rank's place is taken, but there is nothing to read yet */
    SLOT_ANNOUNCED,
    SLOT_VOID,      /* its trace has been taken back */
    SLOT_DAMAGED,   /* some entry of the file cannot be read, and may be this rank's */
    SLOT_CONTESTED, /* two traces claim to be this rank */
};

/* Where a rank is stored. A spool keeps one, so it grows only at its end. */
struct rank_slot {
    uint64_t host; /* the number of the file; 0 before format 3, where a rank has its own files */
    uint32_t unit;
    int32_t rank;
    uint16_t entry;
    uint8_t state; /* enum slot_state */
    uint8_t is_provisional;
    uint8_t has_own_logs;
};

#define SLOT_OF_OLD_RANK(rank_) ((struct rank_slot){.rank = (rank_), .has_own_logs = true})

static inline uint64_t rank_slot_offset(struct rank_slot slot)
{
    return (uint64_t)slot.unit * HOST_FILE_UNIT;
}

typedef int slot_visitor(struct rank_slot slot, void *context);

/*
 * Visits the entries of the file `host` that are neither free nor void, until `visit` returns
 * other than 0. What cannot be read is one SLOT_DAMAGED of rank -1. `fd` may be the errno of its
 * open.
 */
int host_file_visit(int fd, uint64_t host, slot_visitor *visit, void *context);

/*
 * One process's means to take a part of the file. What it takes is locked until `locks` is closed.
 */
struct host_file_share {
    int locks;      /* the file that the locks are on; or -1 if nobody else can be writing */
    bool is_shared; /* the host's file is on a network filesystem */
    uint64_t end;   /* of the room that this process has taken */
};

/* Whether locks can be had on `fd`. */
bool host_file_can_lock(int fd);

/* Keeps the host's other processes from claiming the rank, or returns -EEXIST if one is. */
int host_file_lock_rank(const struct host_file_share *share, struct rank_slot slot);

/*
 * Takes an entry and a slot, fills those in, and writes the entry. It is -EUSERS if there is none.
 */
int host_file_claim(int fd, struct host_file_share *share, struct rank_slot *slot);

/*
 * Writes the slot's entry. Unless that is void, it writes the file's header too, if that is gone.
 */
int host_file_write_entry(int fd, struct rank_slot slot);

/* Takes `size` bytes that have never been written, and gives their first unit. */
int host_file_take_room(int fd, struct host_file_share *share, uint64_t size, uint32_t *unit);

/* Gives back the disk space that claims have set aside, unless another process may yet need it. */
void host_file_trim(int fd, const struct host_file_share *share);
