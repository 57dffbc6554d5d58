/* A file or folder that a request names. */
#pragma once

struct file {
    const char *field;    /* the input that named it, for errors */
    const char *address;  /* as the user knows it, such as /files/scene.hdr; messages show only this */
    const char *path;     /* on the server, or inside an archive; NULL for an input that was not given */
    const char *variable; /* what followed '#', or NULL */
    const char *scratch;  /* the job's folder for temporary files, where an archive is unpacked */
    /* Of a stack, whose own path is empty: the rasters whose bands it joins. */
    const struct file *members;
    int member_count;
};
