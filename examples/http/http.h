/* SPDX-License-Identifier: MIT */
/* As much of HTTP/1.1 as these servers need: GET and HEAD, without bodies. */
#ifndef HTTP_HTTP_H
#define HTTP_HTTP_H

#include <stdbool.h>
#include <stddef.h>

enum http_status {
	HTTP_OK = 200,
	HTTP_BAD_REQUEST = 400,
	HTTP_NOT_FOUND = 404,
	HTTP_REQUEST_TIMEOUT = 408,
	HTTP_CONTENT_TOO_LARGE = 413,
	HTTP_TOO_MANY_REQUESTS = 429,
	HTTP_HEAD_TOO_LARGE = 431,
	HTTP_INTERNAL_ERROR = 500,
	HTTP_NOT_IMPLEMENTED = 501,
	HTTP_UNAVAILABLE = 503,
	HTTP_GATEWAY_TIMEOUT = 504,
};

struct http_request {
	const char *path, *query; /* they point into the head */
	bool keep_alive, head_only;
};

/* The size of the request head at the start of @input, or zero if it is not all there. */
size_t http_head_size(const char *input, size_t size);

/* Cuts @head into strings. After anything but HTTP_OK, the connection is not kept alive. */
enum http_status http_parse(char *head, size_t size, struct http_request *request);

/* The whole response, for the caller to free, or NULL. A NULL @body is the status's name. */
char *http_response(const struct http_request *request, enum http_status status, const char *body);

#endif
