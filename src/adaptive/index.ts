export {
  type Controller,
  type ControllerState,
  createErrorController,
  createLatencyController,
} from './controller.js';
export type { ControllerOptions, ErrorControllerOptions, LatencyControllerOptions } from './options.js';
export { attachReporter, type ControllerHandle, type Reporter } from './reporter.js';
