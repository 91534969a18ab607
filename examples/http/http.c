/* SPDX-License-Identifier: MIT */
#include "http.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

size_t http_head_size(const char *input, size_t size)
{
	const char *blank_line = memmem(input, size, "\r\n\r\n", 4);

	return blank_line ? (size_t)(blank_line - input) + 4 : 0;
}

static enum http_status parse_request_line(char *line, struct http_request *request)
{
	const char *method = strsep(&line, " ");
	char *target = strsep(&line, " ");
	const char *version = line;

	if (!version || *target != '/')
		return HTTP_BAD_REQUEST;
	request->keep_alive = !strcmp(version, "HTTP/1.1");
	if (!request->keep_alive && strcmp(version, "HTTP/1.0") != 0)
		return HTTP_BAD_REQUEST;
	request->path = strsep(&target, "?");
	request->query = target ? target : "";
	request->head_only = !strcmp(method, "HEAD");
	return request->head_only || !strcmp(method, "GET") ? HTTP_OK : HTTP_NOT_IMPLEMENTED;
}

/* A body is refused, not ignored: it would be taken for the next request. */
static enum http_status parse_header(char *line, struct http_request *request)
{
	const char *name = strsep(&line, ":"), *value = line;

	if (!value || !*name || strpbrk(name, " \t"))
		return HTTP_BAD_REQUEST;
	if (!strcasecmp(name, "Transfer-Encoding") ||
	    (!strcasecmp(name, "Content-Length") && value[strspn(value, " \t0")]))
		return HTTP_CONTENT_TOO_LARGE;
	if (!strcasecmp(name, "Connection") && strcasestr(value, "close"))
		request->keep_alive = false;
	return HTTP_OK;
}

enum http_status http_parse(char *head, size_t size, struct http_request *request)
{
	enum http_status status;
	char *line, *rest;

	*request = (struct http_request){ 0 };
	if (memchr(head, '\0', size))
		return HTTP_BAD_REQUEST;
	head[size - 1] = '\0';
	line = strtok_r(head, "\r\n", &rest);
	status = line ? parse_request_line(line, request) : HTTP_BAD_REQUEST;
	while (status == HTTP_OK && (line = strtok_r(NULL, "\r\n", &rest)))
		status = parse_header(line, request);
	if (status != HTTP_OK)
		request->keep_alive = false;
	return status;
}

static const char *name_of(enum http_status status)
{
	static const char *const names[] = {
		[HTTP_OK] = "OK",
		[HTTP_BAD_REQUEST] = "Bad Request",
		[HTTP_NOT_FOUND] = "Not Found",
		[HTTP_REQUEST_TIMEOUT] = "Request Timeout",
		[HTTP_CONTENT_TOO_LARGE] = "Content Too Large",
		[HTTP_TOO_MANY_REQUESTS] = "Too Many Requests",
		[HTTP_HEAD_TOO_LARGE] = "Request Header Fields Too Large",
		[HTTP_INTERNAL_ERROR] = "Internal Server Error",
		[HTTP_NOT_IMPLEMENTED] = "Not Implemented",
		[HTTP_UNAVAILABLE] = "Service Unavailable",
		[HTTP_GATEWAY_TIMEOUT] = "Gateway Timeout",
	};

	return names[status];
}

char *http_response(const struct http_request *request, enum http_status status, const char *body)
{
	char fallback[64], *response;

	if (!body) {
		snprintf(fallback, sizeof(fallback), "%s\n", name_of(status));
		body = fallback;
	}
	/* The version parameter is for Prometheus; other clients ignore it. */
	if (asprintf(&response,
		     "HTTP/1.1 %d %s\r\n"
		     "Content-Type: text/plain; version=0.0.4\r\n"
		     "Content-Length: %zu\r\n"
		     "%s\r\n%s",
		     (int)status, name_of(status), strlen(body),
		     request->keep_alive ? "" : "Connection: close\r\n",
		     request->head_only ? "" : body) < 0)
		return NULL;
	return response;
}
